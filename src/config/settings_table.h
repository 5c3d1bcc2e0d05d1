/* The one description of every setting, for the parser, `shunt config` and the docs. */
#pragma once

#include "config/settings.h"

#define SETTING_PREFIX "SHUNT_"

/* What a setting's text looks like, and so the type of the field that it fills. */
enum setting_type {
    SETTING_TRANSPORTS,    /* struct transport_list */
    SETTING_COUNT,         /* uint64_t */
    SETTING_MILLISECONDS,  /* uint64_t */
    SETTING_SIZE,          /* uint64_t */
    SETTING_SPIN,          /* int64_t */
    SETTING_LOG_LEVEL,     /* enum log_level */
    SETTING_BOOLEAN,       /* bool */
    SETTING_ALLOW,         /* struct rules */
    SETTING_DENY,          /* struct rules */
    SETTING_SUBNETS,       /* struct rules */
    SETTING_PORTS,         /* struct port_range */
    SETTING_DEVICES,       /* struct device_list */
    SETTING_MTU,           /* uint64_t */
    SETTING_PKEY,          /* uint64_t */
    SETTING_DSCP,          /* uint64_t */
    SETTING_SERVICE_LEVEL, /* uint64_t */
    SETTING_ACK_TIMEOUT,   /* uint64_t */
    SETTING_RETRIES,       /* uint64_t */
    SETTING_PATH,          /* char[PATH_MAX] */
    SETTING_NAME,          /* char[SETTING_NAME_SIZE] */
    SETTING_SECRET,        /* char[SECRET_MAX + 1] */
};

struct setting {
    const char *name;
    enum setting_type type;
    void *field;         /* in `settings` */
    const char *initial; /* the default, as it would be typed; NULL: the field stays zero */
    const char *unset;   /* what a zero field means, if there is no `initial` */
    const char *valid;
    const char *meaning;
};

/* It ends with an entry that has no name. */
extern const struct setting setting_table[];
extern const char *const log_level_names[LOG_LEVEL_DEBUG + 1];

struct setting_origin {
    const char *file; /* NULL: the environment */
    unsigned line;
    bool is_given; /* else the default holds */
};

enum { SETTINGS_MAX = 64 };

/* In the order of the table. */
extern struct setting_origin setting_origins[SETTINGS_MAX];

const struct setting *setting_named(const char *name);
const char *setting_default(const struct setting *setting);

/* Fills the setting's field. If `text` is malformed, returns false and does as the next says. */
bool setting_parse(const struct setting *setting, const char *text);

/* Whether this value of SHUNT_TRANSPORTS would leave none. It changes no setting. */
bool setting_leaves_no_transport(const char *text);

/* Whether a malformed value leaves every connection on TCP, rather than keeping the default. */
bool setting_fails_closed(const struct setting *setting);
