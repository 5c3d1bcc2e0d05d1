/*
 * The test's commands, one to a line. Each is answered by one line of JSON.
 *
 *   device NAME PROFILE NAMESPACE    adds a device to a host, and answers with its number
 *   port DEVICE GIGABITS MTU LID NETWORK
 *                                    adds a port to a device, on Ethernet if the LID is 0
 *   gid DEVICE PORT INDEX TYPE GID
 *                                    sets an entry of the port's table, or empties it with ::
 *   pkey DEVICE PORT INDEX KEY       sets one of the port's partitions
 *   narrow DEVICE PORT BYTES         larger packets are lost beyond the port
 *   up, down, cut, mend DEVICE PORT  a port that is cut still says that it is up
 *   break DEVICE                     puts its connected queue pairs in the error state
 *   remove DEVICE
 *   sent DEVICE PORT                 the bytes that the port has sent
 *   set NAME VALUE                   seed, late_percent, late_us, lost_percent, control_us, fault
 *                                    or strict
 *   garble PID WHAT MASK             flips bits in a process's next request with bytes, as a wild
 *                                    peer might: in its immediate, key, address or opcode
 *   handles PID qp, handles PID mr   those of a process's queue pairs or registrations
 *   pairs PID                        how each queue pair is connected; 0 is every process
 *   counters PID                     those of each process that has had the id, or likewise
 */
#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "fabric/fabric.h"

static void insist(bool condition, const char *what)
{
    errno = EINVAL;
    if (!condition)
        die(what);
}

static const char *next_word(void)
{
    const char *word = strtok(NULL, " \n");

    return word ? word : "";
}

static uint64_t next_number(void)
{
    return strtoull(next_word(), NULL, 10);
}

static struct device *next_device(void)
{
    uint64_t number = next_number();
    struct device *device = NULL;

    LL_SEARCH_SCALAR(fabric.devices, device, description.number, number);
    insist(device, "no such device");
    return device;
}

static struct port *next_port(void)
{
    struct device *device = next_device();
    uint64_t index = next_number() - 1;

    insist(index < device->description.port_count, "no such port");
    return &device->ports[index];
}

static uint64_t add_device(void)
{
    static uint32_t count;
    struct device *device = allocate(sizeof *device);

    snprintf(device->description.name, NAME_SIZE, "%s", next_word());
    snprintf(device->description.profile, NAME_SIZE, "%s", next_word());
    device->host = next_number();
    LL_APPEND(fabric.devices, device);
    return device->description.number = ++count;
}

static uint64_t add_port(struct device *device)
{
    uint32_t index = device->description.port_count++;
    struct port_description description = {.up = true};

    description.gigabits = next_number();
    description.mtu = next_number();
    description.lid = next_number();
    insist(index < PORTS_MAX && description.gigabits, "a port");
    device->description.ports[index] = description;
    device->ports[index] =
        (struct port){.device = device, .number = index + 1, .network = next_number()};
    return index + 1;
}

static uint64_t set_gid(struct port *port)
{
    struct ibv_gid_entry entry = {.port_num = port->number, .gid_index = next_number()};

    entry.gid_type = next_number();
    insist(entry.gid_index < GIDS_MAX && inet_pton(AF_INET6, next_word(), &entry.gid) == 1,
           "a GID");
    port->gids[entry.gid_index] = entry;
    event_broadcast(port->device, port->number, IBV_EVENT_GID_CHANGE);
    return entry.gid_index;
}

static uint64_t break_links(const struct device *device)
{
    uint64_t count = 0;

    for (struct object *object = fabric.objects; object; object = object->hh.next) {
        struct queue_pair *pair = (struct queue_pair *)object;

        if (object->kind == KIND_QP && object->session->device == device &&
            (pair->queues->state == IBV_QPS_RTR || pair->queues->state == IBV_QPS_RTS)) {
            event_raise(object, IBV_EVENT_QP_FATAL);
            engine_fail(pair);
            count++;
        }
    }
    return count;
}

static uint64_t remove_device(struct device *device)
{
    device->removed = true;
    event_broadcast(device, 0, IBV_EVENT_DEVICE_FATAL);
    return break_links(device);
}

static uint64_t set(const char *name)
{
    uint64_t value = next_number();

    if (strcmp(name, "seed") == 0)
        fabric.seed = value;
    else if (strcmp(name, "late_percent") == 0)
        fabric.late_percent = value;
    else if (strcmp(name, "late_us") == 0)
        fabric.late_us = value;
    else if (strcmp(name, "control_us") == 0)
        fabric.arena->control_us = value;
    else if (strcmp(name, "lost_percent") == 0)
        fabric.lost_percent = value;
    else if (strcmp(name, "fault") == 0)
        fabric.arena->fault = value;
    else if (strcmp(name, "strict") == 0)
        fabric.arena->strict = value;
    else
        insist(false, name);
    return value;
}

static void set_state(struct port *port, bool up)
{
    if (port_description(port)->up != up)
        event_broadcast(port->device, port->number,
                        up ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR);
    port_description(port)->up = up;
}

static void set_partition(struct port *port)
{
    uint64_t index = next_number();

    insist(index < PARTITIONS_MAX, "a partition");
    port->partitions[index] = next_number();
}

static uint64_t port_command(const char *verb)
{
    struct port *port = next_port();

    if (strcmp(verb, "up") == 0 || strcmp(verb, "down") == 0)
        set_state(port, verb[0] == 'u');
    else if (strcmp(verb, "cut") == 0 || strcmp(verb, "mend") == 0)
        port->cut = verb[0] == 'c';
    else if (strcmp(verb, "narrow") == 0)
        port->packet_max = next_number();
    else if (strcmp(verb, "pkey") == 0)
        set_partition(port);
    else
        insist(strcmp(verb, "sent") == 0, verb);
    return port->bytes_sent;
}

static uint64_t garble(void)
{
    pid_t pid = (pid_t)next_number();
    const char *what = next_word();
    uint64_t mask = next_number();
    struct garbling garbling = {
        .immediate = strcmp(what, "immediate") == 0 ? htonl(mask) : 0,
        .key = strcmp(what, "key") == 0 ? mask : 0,
        .opcode = strcmp(what, "opcode") == 0 ? mask : 0,
        .address = strcmp(what, "address") == 0 ? mask : 0,
    };

    insist(garbling.immediate || garbling.key || garbling.opcode || garbling.address, what);
    for (struct process *process = fabric.processes; process; process = process->hh.next)
        if (process->pid == pid)
            process->garbling = garbling;
    return mask;
}

static void print_handles(void)
{
    pid_t pid = (pid_t)next_number();
    enum kind kind = strcmp(next_word(), "qp") == 0 ? KIND_QP : KIND_REGION;
    const char *comma = "";

    for (const struct object *object = fabric.objects; object; object = object->hh.next) {
        if (object->kind == kind && object->session->process->pid == pid) {
            printf("%s%u", comma, object->handle);
            comma = ", ";
        }
    }
}

static void print_process(const struct process *process)
{
    printf("{\"pid\": %d, ", process->pid);
#define PRINT(name) printf("\"" #name "\": %lu, ", process->counters->name);
    COUNTERS(PRINT)
    printf("\"control_calls\": [");
    for (const struct control_count *count = process->control_counts; count; count = count->next) {
        printf("[\"");
        for (const char *letter = count->thread; *letter; letter++)
            printf("\\u%04x", (unsigned char)*letter);
        printf("\", %lu]%s", count->calls, count->next ? ", " : "");
    }
    printf("]}");
}

static void print_counters(void)
{
    pid_t pid = (pid_t)next_number();
    const char *comma = "";

    for (const struct process *process = fabric.processes; process; process = process->hh.next) {
        if (!pid || process->pid == pid) {
            fputs(comma, stdout);
            print_process(process);
            comma = ", ";
        }
    }
}

static void print_pair(const struct queue_pair *pair)
{
    const struct ibv_qp_attr *terms = &pair->attributes;
    const struct ibv_ah_attr *path = &terms->ah_attr;
    char source[INET6_ADDRSTRLEN];
    char destination[INET6_ADDRSTRLEN];

    printf("{\"pid\": %d, \"number\": %u, \"peer\": %u, \"state\": %u, \"device\": \"%s\", "
           "\"port\": %u, ",
           pair->object.session->process->pid, pair->object.handle, terms->dest_qp_num,
           pair->queues->state, pair->object.session->device->description.name, terms->port_num);
    printf("\"source\": \"%s\", \"gid_type\": %u, \"destination\": \"%s\", \"mtu\": %u, ",
           inet_ntop(AF_INET6, &pair->source.gid, source, sizeof source), pair->source.gid_type,
           inet_ntop(AF_INET6, &path->grh.dgid, destination, sizeof destination),
           terms->path_mtu ? 128U << terms->path_mtu : 0);
    printf("\"traffic_class\": %u, \"service_level\": %u, \"hop_limit\": %u, \"flow_label\": %u, ",
           path->grh.traffic_class, path->sl, path->grh.hop_limit, path->grh.flow_label);
    printf("\"timeout\": %u, \"retries\": %u, \"rnr_retries\": %u, \"min_rnr_timer\": %u, ",
           terms->timeout, terms->retry_cnt, terms->rnr_retry, terms->min_rnr_timer);
    printf("\"partition\": %u, ", pair->port ? pair->port->partitions[terms->pkey_index] : 0);
    printf("\"completion_queue\": %u, \"shares_receives\": %s, \"sends\": %lu}",
           pair->receive_cq->object.handle, pair->shared ? "true" : "false", pair->sends_done);
}

static void print_pairs(void)
{
    pid_t pid = (pid_t)next_number();
    const char *comma = "";

    for (const struct object *object = fabric.objects; object; object = object->hh.next) {
        if (object->kind == KIND_QP && (!pid || object->session->process->pid == pid)) {
            fputs(comma, stdout);
            print_pair((const struct queue_pair *)object);
            comma = ", ";
        }
    }
}

static void print_list(void (*print_items)(void))
{
    putchar('[');
    print_items();
    puts("]");
}

static uint64_t obey(const char *verb)
{
    if (strcmp(verb, "device") == 0)
        return add_device();
    if (strcmp(verb, "port") == 0)
        return add_port(next_device());
    if (strcmp(verb, "gid") == 0)
        return set_gid(next_port());
    if (strcmp(verb, "break") == 0)
        return break_links(next_device());
    if (strcmp(verb, "remove") == 0)
        return remove_device(next_device());
    if (strcmp(verb, "garble") == 0)
        return garble();
    return strcmp(verb, "set") == 0 ? set(next_word()) : port_command(verb);
}

void console_command(char *line)
{
    const char *verb = strtok(line, " \n");

    insist(verb, "an empty line");
    if (strcmp(verb, "counters") == 0)
        print_list(print_counters);
    else if (strcmp(verb, "handles") == 0)
        print_list(print_handles);
    else if (strcmp(verb, "pairs") == 0)
        print_list(print_pairs);
    else
        printf("%lu\n", obey(verb));
}
