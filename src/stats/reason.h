/* Why a connection is on TCP. The numbers are stored in counter files: append, never reorder. */
#pragma once

#include <stdbool.h>

#define REASONS(X)                                                                                 \
    X(NONE, "", "It is accelerated")                                                               \
    X(SHORT, "short", "It carried too little traffic to qualify")                                  \
    X(UPGRADING, "upgrading", "The other end was found, but most bytes went before the upgrade")   \
    X(NO_PEER, "no-peer", "No Shunt answered at the other end")                                    \
    X(DISABLED, "disabled", "SHUNT_TRANSPORTS allows no transport that reaches the other end")     \
    X(RULE, "rule", "SHUNT_ALLOW or SHUNT_DENY excludes it")                                       \
    X(NO_SECRET, "no-secret", "Outside its network namespace, it needs a secret and has none")     \
    X(BAD_SECRET, "bad-secret", "The secret is empty, too short, unreadable or world-readable")    \
    X(NO_RDMA_CORE, "no-rdma-core", "libibverbs or librdmacm is not installed")                    \
    X(NO_SODIUM, "no-sodium", "libsodium is not installed")                                        \
    X(NO_DEVICE, "no-device", "This host has no usable RDMA device")                               \
    X(NOT_ATTACHED, "not-attached", "The other end is public, on no attached or listed subnet")    \
    X(AUTH, "auth", "The other end could not prove its secret or that it owns the connection")     \
    X(VERSION, "version", "The other end speaks another version of the protocol")                  \
    X(MEMLOCK, "memlock", "The limit on locked memory was reached")                                \
    X(POOL_FULL, "pool-full", "SHUNT_POOL_MAX was reached")                                        \
    X(NO_DESCRIPTORS, "no-descriptors", "The limit on open files was reached")                     \
    X(NO_THREAD, "no-thread", "A thread of Shunt's could not be started")                          \
    X(NO_RESOURCES, "no-resources", "The system refused memory, a port or another resource")       \
    X(LINK_FAILED, "link-failed", "The RDMA link could not be made, or failed")                    \
    X(FORKED, "forked", "The process was forked from one that used rdma_cm or was opening RDMA")   \
    X(INHERITED, "inherited", "The socket came through exec, so its history is unknown")           \
    X(SHARED, "shared", "Another process uses the same socket")                                    \
    X(EXEC, "exec", "The socket was given to a new program")                                       \
    X(PASSED, "passed", "The socket was sent to another process with SCM_RIGHTS")                  \
    X(STDIO, "stdio", "The socket is descriptor 0, 1 or 2, or was given to fdopen or dprintf")     \
    X(SPLICE, "splice", "The socket was used with splice, or as the source of sendfile")           \
    X(URGENT, "urgent", "Urgent data (MSG_OOB) was sent")                                          \
    X(ASYNC, "async", "The socket is in signal-driven mode (O_ASYNC)")                             \
    X(IO_URING, "io-uring", "The process has an io_uring that may touch a socket")                 \
    X(OPTION, "option", "A socket option or flag needs the kernel's data path")                    \
    X(EPOLL, "epoll", "The socket has an epoll registration that Shunt cannot take over")          \
    X(UNSEEN_IO, "unseen-io", "The program waits, or moves bytes, by calls that Shunt cannot see") \
    X(ENDED, "ended", "One end closed the connection or shut it down")                             \
    X(PEER, "peer", "The other end returned to TCP for a reason of its own")                       \
    X(PEER_DIED, "peer-died", "The other process died, or its host stopped answering")             \
    X(PROTOCOL, "protocol", "The other end broke the protocol")                                    \
    X(SEARCHING, "searching", "Shunt had not yet found the other end")                             \
    X(UDP_BLOCKED, "udp-blocked", "Shunt's UDP hellos do not reach the connecting end's host")     \
    X(CONTROL_BLOCKED, "control-blocked", "The other end was heard, but its control port is shut") \
    X(ESTIMATE, "estimate", "It qualified, but SHUNT_ESTIMATE lets Shunt only watch")              \
    X(UNREAD, "unread", "The reader stalled, or bytes or room lay unused for a second")            \
    X(SANDBOX, "sandbox", "A filter or a namespace denies Shunt something that it needs")          \
    X(SANITIZER, "sanitizer", "The program is built with ThreadSanitizer or MemorySanitizer")      \
    X(DEEPBIND, "deepbind", "A library was loaded with RTLD_DEEPBIND or dlmopen")                  \
    X(NO_RUN_DIR, "no-run-dir", "The ends are in two network namespaces with no SHUNT_RUN_DIR")    \
    X(SWITCHED_OFF, "switched-off", "An operator has run shunt off")                               \
    X(BOTH_WRITING, "both-writing", "Each end wrote more than a window holds before it read")      \
    X(OVERWRITTEN, "overwritten", "The program overwrote a descriptor of Shunt's")                 \
    X(OTHER_HOOKS, "other-hooks", "A library loaded after Shunt also replaces read or recv")       \
    X(GARBLED, "garbled", "An RDMA link changed the test bytes that were sent through it")         \
    X(NO_VOUCH, "no-vouch", "It has no secret, and shunt vouch did not answer, or refused")        \
    X(MANY_PEERS, "many-peers", "The process has many links, and another would not have paid")

enum reason {
#define X(id, name, meaning) REASON_##id,
    REASONS(X)
#undef X
        REASON_COUNT,
    REASON_PENDING, /* never reported: the worker thread is seeing to it, so ask again later */
};

/* How the other process went. */
enum peer_loss {
    PEER_LOSS_EXITED,   /* its kernel still speaks for its sockets */
    PEER_LOSS_EXPELLED, /* it broke the protocol */
};

/* Both accept any number, since it may come from a file that a later version wrote. */
const char *reason_name(unsigned reason);
const char *reason_meaning(unsigned reason);

/* Whether it is a shortage or a failure that is tried again after a pause. */
static inline bool reason_may_pass(unsigned reason)
{
    return reason == REASON_LINK_FAILED || reason == REASON_GARBLED || reason == REASON_MEMLOCK ||
           reason == REASON_POOL_FULL || reason == REASON_NO_RESOURCES ||
           reason == REASON_NO_DESCRIPTORS || reason == REASON_SWITCHED_OFF ||
           reason == REASON_NO_VOUCH;
}

/* The same, or another event that can interrupt a connection's acceleration. */
static inline bool reason_is_trouble(unsigned reason)
{
    return reason_may_pass(reason) || reason == REASON_PEER || reason == REASON_UNREAD ||
           reason == REASON_BOTH_WRITING || reason == REASON_UNSEEN_IO;
}

/* The reason for a failed attempt to get a resource, from a negative errno. */
enum reason reason_from_error(long error);
