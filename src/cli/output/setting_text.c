#include "cli/output/setting_text.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cli/command.h"
#include "util/compiler.h"

static const char *comma(FILE *out)
{
    return ftell(out) > 0 ? "," : "";
}

static void write_transports(FILE *out, const struct transport_list *transports)
{
    if (transports->count == 0)
        fputs("none", out);
    for (unsigned i = 0; i < transports->count; i++)
        fprintf(out, "%s%s", comma(out), shunt_path_name(transports->paths[i]));
}

static void write_size(FILE *out, uint64_t bytes)
{
    static const char *const units[] = {"", "K", "M", "G", "T"};
    size_t unit = 0;

    for (; bytes > 0 && bytes % 1024 == 0 && unit + 1 < COUNT_OF(units); unit++)
        bytes /= 1024;
    fprintf(out, "%" PRIu64 "%s", bytes, units[unit]);
}

static void write_spin(FILE *out, int64_t spin_us)
{
    if (spin_us == SPIN_AUTO)
        fputs("auto", out);
    else
        fprintf(out, "%" PRId64, spin_us);
}

static void write_ports(FILE *out, const struct port_range *range)
{
    if (range->first > 0)
        fprintf(out, "%s%u", comma(out), range->first);
    if (range->last > range->first)
        fprintf(out, "-%u", range->last);
}

static void write_subnet(FILE *out, const struct subnet *subnet)
{
    struct endpoint endpoint = subnet_address(subnet);
    char host[INET6_ADDRSTRLEN];
    bool v4 = endpoint_is_v4(&endpoint) && subnet->bits >= V4_PREFIX_BITS;

    inet_ntop(v4 ? AF_INET : AF_INET6, subnet->address + (v4 ? V4_OFFSET : 0), host, sizeof host);
    fprintf(out, "%s%s/%d", comma(out), host, subnet->bits - (v4 ? V4_PREFIX_BITS : 0));
}

static void write_rules(FILE *out, const struct rules *rules, const char *word_for_refusal)
{
    if (rules->refuse_all)
        fputs(word_for_refusal, out);
    for (unsigned i = 0; i < rules->subnet_count; i++)
        write_subnet(out, &rules->subnets[i]);
    for (unsigned i = 0; i < rules->port_count; i++)
        write_ports(out, &rules->ports[i]);
    for (unsigned i = 0; i < rules->program_count; i++)
        fprintf(out, "%s%s", comma(out), rules->programs[i]);
}

static void write_devices(FILE *out, const struct device_list *list)
{
    for (unsigned i = 0; i < list->count; i++) {
        fprintf(out, "%s%s", comma(out), list->entries[i].name);
        if (list->entries[i].port)
            fprintf(out, ":%u", list->entries[i].port);
    }
}

static void write_setting(FILE *out, enum setting_type type, const void *field)
{
    switch (type) {
    case SETTING_TRANSPORTS:
        write_transports(out, field);
        break;
    case SETTING_COUNT:
    case SETTING_MILLISECONDS:
    case SETTING_SERVICE_LEVEL:
    case SETTING_ACK_TIMEOUT:
    case SETTING_RETRIES:
        fprintf(out, "%" PRIu64, *(const uint64_t *)field);
        break;
    case SETTING_DSCP:
        fprintf(out, settings.dscp == DSCP_AUTO ? "auto" : "%" PRIu64, settings.dscp);
        break;
    case SETTING_MTU:
        fprintf(out, settings.mtu ? "%" PRIu64 : "auto", settings.mtu);
        break;
    case SETTING_PKEY:
        fprintf(out, settings.pkey ? "%#" PRIx64 : "any", settings.pkey);
        break;
    case SETTING_SIZE:
        write_size(out, *(const uint64_t *)field);
        break;
    case SETTING_SPIN:
        write_spin(out, *(const int64_t *)field);
        break;
    case SETTING_LOG_LEVEL:
        fputs(log_level_names[*(const enum log_level *)field], out);
        break;
    case SETTING_BOOLEAN:
        fputs(*(const bool *)field ? "on" : "off", out);
        break;
    case SETTING_ALLOW:
    case SETTING_DENY:
    case SETTING_SUBNETS:
        write_rules(out, field, type == SETTING_ALLOW ? "none" : "all");
        break;
    case SETTING_PORTS:
        write_ports(out, field);
        break;
    case SETTING_DEVICES:
        write_devices(out, field);
        break;
    case SETTING_PATH:
    case SETTING_NAME:
        fputs(field, out);
        break;
    case SETTING_SECRET:
        break;
    }
}

char *setting_text(const struct setting *setting)
{
    char *text;
    size_t length;
    FILE *out = allocated(open_memstream(&text, &length));

    write_setting(out, setting->type, setting->field);
    fclose(out);
    if (length > 0)
        return text;
    free(text);
    return NULL;
}

const struct setting_origin *setting_origin(const struct setting *setting)
{
    return &setting_origins[setting - setting_table];
}
