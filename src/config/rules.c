#include "config/rules.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>

#include "config/settings_values.h"

/* Copies what precedes `mark` to `head`. Returns what follows, or NULL if there is no mark. */
static const char *split(const char *text, char mark, char head[VALUE_ITEM_SIZE])
{
    size_t length = strchrnul(text, mark) - text;
    size_t kept = length < VALUE_ITEM_SIZE ? length : 0;

    memcpy(head, text, kept);
    head[kept] = '\0';
    return text[length] ? text + length + 1 : NULL;
}

bool port_range_parse(const char *text, struct port_range *range)
{
    char head[VALUE_ITEM_SIZE];
    const char *tail = split(text, '-', head);
    uint64_t first;
    uint64_t last;

    if (!value_count(head, UINT16_MAX, &first) ||
        !value_count(tail ? tail : head, UINT16_MAX, &last) || first == 0 || first > last)
        return false;
    *range = (struct port_range){first, last};
    return true;
}

static bool subnet_parse(const char *text, struct subnet *subnet)
{
    char host[VALUE_ITEM_SIZE];
    const char *prefix = split(text, '/', host);
    union socket_address address = {0};
    struct endpoint endpoint;
    uint64_t width;

    if (inet_pton(AF_INET, host, &address.v4.sin_addr) == 1) {
        address.any.sa_family = AF_INET;
        width = 32;
    } else if (inet_pton(AF_INET6, host, &address.v6.sin6_addr) == 1) {
        address.any.sa_family = AF_INET6;
        width = 128;
    } else {
        return false;
    }

    uint64_t bits = width;

    if (prefix && !value_count(prefix, width, &bits))
        return false;
    endpoint_from_sockaddr(&endpoint, &address.any);
    memcpy(subnet->address, endpoint.address, sizeof subnet->address);
    subnet->bits = 128 - width + bits;
    return true;
}

/* A mistyped address or a host name must not pass for a program that never matches. */
static bool is_program_name(const char *text)
{
    unsigned letters = 0;
    unsigned dots = 0;

    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (isalpha(*c) || *c >= 0x80)
            letters++;
        else if (*c == '.')
            dots++;
        else if (!isdigit(*c) && !strchr("_-+@", *c))
            return false;
    }
    return letters > 0 && dots <= 1 && !value_has_typography(text) &&
           strlen(text) < RULE_PROGRAM_SIZE && !value_is(text, "localhost");
}

bool rules_add_subnet(struct rules *rules, const char *item)
{
    if (rules->subnet_count == RULES_MAX ||
        !subnet_parse(item, &rules->subnets[rules->subnet_count]))
        return false;
    rules->subnet_count++;
    return true;
}

bool rules_add(struct rules *rules, const char *item)
{
    if (rules->port_count < RULES_MAX && port_range_parse(item, &rules->ports[rules->port_count])) {
        rules->port_count++;
        return true;
    }
    if (rules->program_count < RULES_MAX && is_program_name(item)) {
        memcpy(rules->programs[rules->program_count++], item, strlen(item) + 1);
        return true;
    }
    return rules_add_subnet(rules, item);
}

bool rules_contain_address(const struct rules *rules, const struct endpoint *endpoint)
{
    for (unsigned i = 0; i < rules->subnet_count; i++) {
        if (subnet_contains(&rules->subnets[i], endpoint))
            return true;
    }
    return false;
}

static bool in_range(struct port_range range, const struct endpoint *endpoint)
{
    return range.first <= ntohs(endpoint->port) && ntohs(endpoint->port) <= range.last;
}

static bool contain_port(const struct rules *rules, const struct tuple *tuple)
{
    for (unsigned i = 0; i < rules->port_count; i++) {
        if (in_range(rules->ports[i], &tuple->local) || in_range(rules->ports[i], &tuple->remote))
            return true;
    }
    return false;
}

/* jsvc starts a JVM in its own process, as for a DataNode with privileged ports. */
bool program_is_java(const char *program)
{
    return strcmp(program, "java") == 0 || strcmp(program, "jsvc") == 0 ||
           strcmp(program, "jsvc.exec") == 0;
}

static bool contain_program(const struct rules *rules, const char *program)
{
    for (unsigned i = 0; i < rules->program_count; i++) {
        if (strcmp(rules->programs[i], program) == 0 ||
            (strcmp(rules->programs[i], "java") == 0 && program_is_java(program)))
            return true;
    }
    return false;
}

bool rules_permit(const struct rules *allow, const struct rules *deny, const struct tuple *tuple,
                  const char *program)
{
    if (allow->refuse_all || deny->refuse_all || rules_contain_address(deny, &tuple->remote) ||
        contain_port(deny, tuple) || contain_program(deny, program))
        return false;
    return (allow->subnet_count == 0 || rules_contain_address(allow, &tuple->remote)) &&
           (allow->port_count == 0 || contain_port(allow, tuple)) &&
           (allow->program_count == 0 || contain_program(allow, program));
}
