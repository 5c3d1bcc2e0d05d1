/* Lists of subnets, ports and program names, as in SHUNT_ALLOW, SHUNT_DENY and SHUNT_SUBNETS. */
#pragma once

#include "util/address.h"

struct port_range {
    uint16_t first; /* host byte order, both included */
    uint16_t last;
};

enum { RULES_MAX = 32, RULE_PROGRAM_SIZE = 64 };

struct rules {
    bool refuse_all; /* as `allow` or as `deny`, it permits nothing */
    unsigned subnet_count;
    unsigned port_count;
    unsigned program_count;
    struct subnet subnets[RULES_MAX];
    struct port_range ports[RULES_MAX];
    char programs[RULES_MAX][RULE_PROGRAM_SIZE];
};

/* "7000" or "7000-7100". False changes nothing. */
bool port_range_parse(const char *text, struct port_range *range);

/* Adds a subnet, an address, a port, a port range or a program name. False: none, or full. */
bool rules_add(struct rules *rules, const char *item);
bool rules_add_subnet(struct rules *rules, const char *item);

bool rules_contain_address(const struct rules *rules, const struct endpoint *endpoint);

/*
 * A connection is permitted if it matches nothing in `deny`, and one entry of each kind that
 * `allow` lists. Subnets match the remote address, and ports match either end's.
 */
bool rules_permit(const struct rules *allow, const struct rules *deny, const struct tuple *tuple,
                  const char *program);

bool program_is_java(const char *program);
