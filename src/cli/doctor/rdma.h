/* Between the doctor's RDMA checks. */
#pragma once

#include "adapter/port.h"

enum { FOUND_PORTS_MAX = 64 };

struct found_port {
    char device[IBV_SYSFS_NAME_MAX];
    char path[IBV_SYSFS_PATH_MAX]; /* its folder in sysfs */
    unsigned number;
    struct port_description description;
    int node;
    uint32_t vendor;
    bool allowed; /* by SHUNT_DEVICE */
    bool is_iwarp;
    bool is_software;
};

struct found_ports {
    unsigned count;
    struct found_port each[FOUND_PORTS_MAX];
};

/* What check_rdma has found. */
extern struct found_ports found_ports;

/* Lists the active ports, and reports on each device. False if none is allowed. */
bool check_devices(struct found_ports *ports);

/* Says which ports links will take, of those that verbs can use or else that rsocket can. */
void check_choice(const struct found_ports *ports, bool by_verbs);

void check_memory(const struct found_ports *ports);

bool port_serves_verbs(const struct found_port *port);

/* Such as "mlx5_0 port 1 (RoCE v2, 100 Gbit/s, MTU 4096, NUMA node 0)". The caller frees it. */
char *port_text(const struct found_port *port);

bool read_sysfs(const char *path, char *text, size_t size);
