#include "cli/counters/socket_addresses.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/command.h"

struct kernel_socket {
    ino_t inode;
    struct tuple tuple;
};

/* The TCP sockets of one network namespace, by inode. */
struct socket_list {
    ino_t network;
    struct kernel_socket *sockets;
    size_t count;
    size_t capacity;
};

bool has_addresses(const struct connection_record *record)
{
    return record->tuple.local.port != 0;
}

/* "0100007F:1F90": the address as one or four words in host byte order, then the port. */
static bool parse_endpoint(const char *text, struct endpoint *endpoint)
{
    enum { WORD_DIGITS = 8 };
    size_t digits = strcspn(text, ":");
    size_t words = digits / WORD_DIGITS;
    union socket_address address = {.any.sa_family = words == 1 ? AF_INET : AF_INET6};
    uint32_t *word = words == 1 ? &address.v4.sin_addr.s_addr : address.v6.sin6_addr.s6_addr32;

    if (!text[digits] || (words != 1 && words != 4))
        return false;
    for (size_t i = 0; i < words; i++) {
        char hex[WORD_DIGITS + 1] = "";

        memcpy(hex, text + i * WORD_DIGITS, WORD_DIGITS);
        word[i] = strtoul(hex, NULL, 16);
    }
    endpoint_from_sockaddr(endpoint, &address.any);
    endpoint->port = htons(strtoul(text + digits + 1, NULL, 16));
    return true;
}

static void read_sockets(struct socket_list *list, unsigned pid, const char *table)
{
    char *path = new_text("/proc/%u/net/%s", pid, table);
    FILE *file = fopen(path, "re");
    char line[512], local[64], remote[64], inode[32];

    free(path);
    if (!file)
        return;
    while (fgets(line, sizeof line, file)) {
        struct kernel_socket socket;

        if (sscanf(line, "%*s %63s %63s %*s %*s %*s %*s %*s %*s %31s", local, remote, inode) != 3 ||
            !parse_endpoint(local, &socket.tuple.local) ||
            !parse_endpoint(remote, &socket.tuple.remote))
            continue;
        socket.inode = strtoull(inode, NULL, 10);
        if (list->count == list->capacity) {
            list->capacity = 2 * list->capacity + 64;
            list->sockets = allocated(reallocarray(list->sockets, list->capacity, sizeof socket));
        }
        list->sockets[list->count++] = socket;
    }
    fclose(file);
}

static int by_inode(const void *left, const void *right)
{
    const struct kernel_socket *a = left;
    const struct kernel_socket *b = right;

    return (a->inode > b->inode) - (a->inode < b->inode);
}

/* Takes over `path`. Returns 0 if it leads to nothing of that type. */
static ino_t inode_at(char *path, mode_t type)
{
    struct stat status;
    bool found = stat(path, &status) == 0 && (status.st_mode & S_IFMT) == type;

    free(path);
    return found ? status.st_ino : 0;
}

static void load_namespace_of(struct socket_list *list, unsigned pid)
{
    ino_t network = inode_at(new_text("/proc/%u/ns/net", pid), S_IFREG);

    if (network == list->network)
        return;
    list->network = network;
    list->count = 0;
    read_sockets(list, pid, "tcp");
    read_sockets(list, pid, "tcp6");
    if (list->count > 0)
        qsort(list->sockets, list->count, sizeof *list->sockets, by_inode);
}

static void look_up(struct socket_list *list, unsigned pid, struct connection_record *record)
{
    struct kernel_socket wanted = {
        .inode = inode_at(new_text("/proc/%u/fd/%d", pid, record->fd), S_IFSOCK),
    };

    load_namespace_of(list, pid);
    if (wanted.inode == 0 || list->count == 0)
        return;

    const struct kernel_socket *found =
        bsearch(&wanted, list->sockets, list->count, sizeof wanted, by_inode);

    if (found)
        record->tuple = found->tuple;
}

void fill_in_socket_addresses(struct snapshot *processes, size_t count)
{
    struct socket_list list = {0};

    for (struct snapshot *process = processes; count > 0; process++, count--) {
        for (size_t i = 0; i < process->connection_count; i++) {
            if (!has_addresses(&process->connections[i].record))
                look_up(&list, process->header.pid, &process->connections[i].record);
        }
    }
    free(list.sockets);
}
