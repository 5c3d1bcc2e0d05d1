/*
 * The whole library, with both ends of a connection on shm. The input forges hellos and frames,
 * alters those of the upgrade, and scribbles on the shared memory, between the program's own calls.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "config/settings.h"
#include "fuzz.h"
#include "peer/control.h"
#include "protocol/greeting.h"
#include "runtime/descriptors.h"
#include "runtime/real.h"
#include "util/clock.h"

enum { STEPS_MAX = 32 };

static int listener;
static struct sockaddr_in address = {.sin_family = AF_INET};
static char bytes[UINT16_MAX];

static bool is_control_channel(int fd)
{
    return sys_get_option(fd, SOL_SOCKET, SO_TYPE) == SOCK_STREAM &&
           sys_get_option(fd, SOL_SOCKET, SO_DOMAIN) == AF_UNIX &&
           sys_get_option(fd, SOL_SOCKET, SO_ACCEPTCONN) == 0;
}

static bool is_memory(int fd)
{
    return sys(SYS_fcntl, fd, F_GET_SEALS) > 0;
}

/* The Nth of Shunt's descriptors of that kind, or -1. */
static int find_own(bool (*is_wanted)(int fd), uint64_t number)
{
    for (int fd = 0; fd < descriptor_end(); fd++)
        if (descriptor_is(fd, DESCRIPTOR_OWN) && is_wanted(fd) && number-- == 0)
            return fd;
    return -1;
}

static void forge_hello(int connector, struct input *input)
{
    struct tuple tuple = {0};
    struct hello hello;
    struct sockaddr_in local = {0};
    struct sockaddr_un mailbox;
    char name[2 * sizeof tuple + 1];
    long sender = sys(SYS_socket, AF_UNIX, SOCK_DGRAM, 0);

    getsockname(connector, &local, &(socklen_t){sizeof local});
    endpoint_from_sockaddr(&tuple.local, (struct sockaddr *)&local);
    endpoint_from_sockaddr(&tuple.remote, (struct sockaddr *)&address);
    for (size_t i = 0; i < sizeof tuple; i++)
        snprintf(name + 2 * i, 3, "%02x", ((const uint8_t *)&tuple)[i]);

    size_t size = take_number(input, 1) % (sizeof hello + 1);
    take(input, &hello, sizeof hello);
    if (hello.reserved[0])
        hello.tuple = tuple_reversed(&tuple);
    for (int tries = 0; size && tries < 20; tries++, thread_nap(200 * MICROSECONDS))
        if (sys(SYS_sendto, sender, &hello, size, 0, &mailbox,
                abstract_address(&mailbox, "shunt/seek/%s", name)) > 0)
            break;
    sys(SYS_close, sender);
}

/* A first connection's ids are small, and so are the offsets that lie near the truth. */
static void forge_frame(uint64_t side, struct input *input)
{
    struct frame frame = {.type = (uint8_t)(take_number(input, 1) % (FRAME_MEMORY + 2)),
                          .reason = (uint8_t)take_number(input, 1),
                          .path = (uint8_t)take_number(input, 1)};
    uint64_t choice = take_number(input, 1);

    frame.id = choice % 4;
    for (size_t at = 0; at < (choice & 4 ? sizeof frame.body : 24); at += sizeof(uint64_t))
        take(input, frame.body + at, choice & 4 ? 8 : 2);
    sys(SYS_sendto, find_own(is_control_channel, side), &frame, sizeof frame,
        MSG_NOSIGNAL | MSG_DONTWAIT);
    thread_nap(100 * MICROSECONDS);
}

/* One byte of the next frame of one type. Zero: none. */
static _Atomic struct alteration {
    uint8_t type, place, mask, unused;
} alteration;

void __real_control_send(struct control_channel *channel, const struct frame *frame, int fd);
void __wrap_control_send(struct control_channel *channel, const struct frame *frame, int fd);

void __wrap_control_send(struct control_channel *channel, const struct frame *frame, int fd)
{
    struct alteration wanted = alteration;
    struct frame sent = *frame;

    if (wanted.type == frame->type) {
        alteration = (struct alteration){0};
        sent.body[wanted.place % sizeof sent.body] ^= wanted.mask;
    }
    __real_control_send(channel, &sent, fd);
}

/* Most of an upgrade's values are in FRAME_LANE. Returns whether there is one. */
static bool choose_alteration(struct input *input)
{
    uint64_t choice = take_number(input, 1);
    struct alteration wanted = {0};

    if (choice % 4 == 3) {
        take(input, &wanted, sizeof wanted);
        wanted.type = choice & 4 ? FRAME_LANE : wanted.type % (FRAME_MEMORY + 1);
    }
    alteration = wanted;
    return wanted.type;
}

/* A set that is itself waited for asks to be woken, by way of what was said in the upgrade. */
static void send_to_a_sleeper(int sender, int reader)
{
    int set = epoll_create1(0);

    recv(reader, bytes, sizeof bytes, MSG_DONTWAIT);
    epoll_ctl(set, EPOLL_CTL_ADD, reader, &(struct epoll_event){.events = EPOLLIN});
    poll(&(struct pollfd){set, POLLIN, 0}, 1, 0);
    send(sender, bytes, 1, MSG_DONTWAIT);
    close(set);
}

/* Whatever is worth hitting starts a cache line, or follows a word that does. */
static void scribble(uint64_t side, struct input *input)
{
    int memory = find_own(is_memory, side);
    uint64_t place = take_number(input, 2);
    uint64_t value = take_number(input, 8);

    sys(SYS_pwrite64, memory, &value, sizeof value, place / 2 * CACHE_LINE + place % 2 * 8);
}

static void take_step(const int ends[2], struct input *input)
{
    uint64_t choice = take_number(input, 1);
    uint64_t side = choice / 8 % 4;
    int fd = ends[side % 2];

    if (choice % 8 < 2)
        forge_frame(side % 2, input);
    else if (choice % 8 < 4)
        scribble(side, input);
    else if (choice % 8 == 4)
        send(fd, bytes, take_number(input, 2), MSG_DONTWAIT);
    else if (choice % 8 == 5)
        recv(fd, bytes, take_number(input, 2), MSG_DONTWAIT | (side & 2 ? MSG_PEEK : 0));
    else if (choice % 8 == 6 && side & 2)
        send_to_a_sleeper(fd, ends[!(side % 2)]);
    else if (choice % 8 == 6)
        poll(&(struct pollfd){fd, POLLIN | POLLOUT, 0}, 1, 0);
    else
        shutdown(fd, side & 2 ? SHUT_RD : SHUT_WR);
}

/* The next input meets a fresh peer, as after the death of this one. */
static void hang_up(const int ends[2])
{
    for (int i = 0; i < 2; i++) {
        sys(SYS_shutdown, find_own(is_control_channel, (uint64_t)i), SHUT_RDWR);
        setsockopt(ends[i], SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
        close(ends[i]);
    }
    for (int fd = 0; (fd = find_own(is_control_channel, 0)) >= 0; thread_nap(50 * MICROSECONDS))
        sys(SYS_shutdown, fd, SHUT_RDWR);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    signal(SIGPIPE, SIG_IGN);
    settings.wait_ms = 50;
    settings.log = LOG_LEVEL_OFF;
    settings.stats = false;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    listener = socket(AF_INET, SOCK_STREAM, 0);
    INSIST(bind(listener, &address, sizeof address) == 0 && listen(listener, 1) == 0);
    return getsockname(listener, &address, &(socklen_t){sizeof address});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input input = {data, size};
    int ends[2] = {socket(AF_INET, SOCK_STREAM, 0), -1};
    bool altered = choose_alteration(&input);

    INSIST(connect(ends[0], &address, sizeof address) == 0);
    if (take_number(&input, 1) % 8 == 7)
        forge_hello(ends[0], &input);
    ends[1] = accept(listener, NULL, NULL);
    for (int i = 0; i < 2; i++)
        INSIST(send(ends[i], bytes, 1, 0) == 1 || altered);
    for (int step = 0; step < STEPS_MAX && input.left; step++)
        take_step(ends, &input);
    hang_up(ends);
    return 0;
}
