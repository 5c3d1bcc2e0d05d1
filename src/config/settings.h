/*
 * The SHUNT_* settings. One table drives parsing, `shunt config` and the docs.
 * They are read once, at load, and never change: any thread may read them.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#include "config/rules.h"
#include "shunt.h"

enum log_level { LOG_LEVEL_OFF, LOG_LEVEL_ERROR, LOG_LEVEL_WARN, LOG_LEVEL_INFO, LOG_LEVEL_DEBUG };

enum { SPIN_AUTO = -1, DSCP_AUTO = 64, SECRET_MAX = 1024, SETTING_NAME_SIZE = 64 };

struct transport_list {
    unsigned count;
    enum shunt_path paths[3]; /* by preference */
};

enum { DEVICES_LISTED_MAX = 32, DEVICE_NAME_SIZE = 64 };

struct device_list {
    unsigned count; /* 0: any */
    struct listed_device {
        char name[DEVICE_NAME_SIZE];
        uint8_t port; /* 0: any */
    } entries[DEVICES_LISTED_MAX];
};

struct settings {
    struct transport_list transports;
    uint64_t after;
    uint64_t wait_ms;
    uint64_t pool_max;
    int64_t spin_us; /* or SPIN_AUTO */
    uint64_t dscp;   /* or DSCP_AUTO */
    uint64_t mtu;    /* 0: as the path allows */
    uint64_t pkey;   /* without its bit for membership; 0: any */
    uint64_t service_level;
    uint64_t ack_timeout_ms;
    uint64_t retries;
    enum log_level log;
    bool stats;
    bool report;
    bool estimate;
    /* Not a setting, but a program may lose its environment. A plain load writes nothing later. */
    char home[PATH_MAX];
    struct rules allow;
    struct rules deny;
    struct rules subnets;
    struct port_range ports; /* {0, 0}: any free port */
    struct device_list devices;
    char role[SETTING_NAME_SIZE];
    char log_file[PATH_MAX]; /* "": stderr */
    char stats_dir[PATH_MAX];
    char stats_copy[PATH_MAX];
    char run_dir[PATH_MAX]; /* "": RUN_DIR_DEFAULT */
    char secret_file[PATH_MAX];
    bool secret_given;    /* SHUNT_SECRET is set, even if to nothing */
    bool secret_too_long; /* and it did not fit */
    char secret[SECRET_MAX + 1];
};

#define RUN_DIR_DEFAULT "/run/shunt"

extern struct settings settings;

/*
 * Fills `settings` from `environment` and then the files, without allocating. An unknown or
 * malformed setting gets one line on stderr and keeps its default, except that one which may be
 * meant to keep Shunt away leaves every connection on TCP. `settings` must be all zero.
 */
void settings_load(char *const *environment);

/* The same, but each complaint goes to `complain`, which may be NULL. Returns their number. */
unsigned settings_read(char *const *environment, void (*complain)(const char *complaint));

/* Whether `environment` alone turns Shunt off, so that a program with it reads no file. */
bool settings_are_off_in(char *const *environment);

/* Whether `shunt run` made SHUNT_STATS_DIR, and will remove it even if a daemon lives on. */
#define STATS_TEMPORARY_PREFIX "shunt-run-"
bool settings_stats_dir_is_temporary(void);

bool settings_allow_transport(enum shunt_path path);
bool settings_allow_rdma(void); /* verbs or rsocket */

const char *settings_run_dir(void);

/* A `port` of 0 asks whether any of the device's is allowed. */
bool settings_allow_port(const char *device, unsigned port);

/* Whether Shunt may send to an address that lies beyond a router. */
bool settings_allow_routing_to(const struct endpoint *address);

/* The byte in an IP header whose upper six bits are SHUNT_DSCP; or `hosts`, if that is auto. */
uint8_t settings_traffic_class(uint8_t hosts);
