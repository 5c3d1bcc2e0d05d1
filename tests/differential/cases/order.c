/* The order in which epoll reports connections: that in which their bytes arrived. */
#include "rig/rig.h"

/* A process that connects to itself holds both ends of a link, which RDMA orders separately. */
#define CLIENT_APART (UNCONNECTED | TWO_PROCESSES)

enum { LINES = 8, ROUNDS = 24 };

/* Each process fills in its own ends: the server is `near`, and the client `far`. */
static int served[LINES], clients[LINES];
static int set;

static void keep_end(struct end *end, long line)
{
    set_option(end->fd, IPPROTO_TCP, TCP_NODELAY, 1);
    (end == near ? served : clients)[line] = end->fd;
}

static void *connect_in_a_thread(void *unused)
{
    connect_accelerated(near);
    return unused;
}

/* Connections that different threads have made are on different links. */
static void open_lines(int count, unsigned events, bool many_links)
{
    set = new_set();
    for (int line = 0; line < count; line++) {
        pthread_t thread;

        if (many_links)
            REQUIRE(!pthread_create(&thread, NULL, connect_in_a_thread, NULL) &&
                    !pthread_join(thread, NULL));
        else
            connect_accelerated(near);
        at_with(near, keep_end, line);
        at_with(far, keep_end, line);
        control(set, EPOLL_CTL_ADD, served[line], events, line);
    }
}

/* A script is a list of lines, a hexadecimal digit each, counted from 1 and read from the right. */
static void write_script(struct end *end, long script)
{
    (void)end;
    for (; script; script /= 16)
        REQUIRE(write(clients[script % 16 - 1], "x", 1) == 1);
}

static long random_script(uint64_t *state, int length)
{
    long script = 0;

    while (length--)
        script = script * 16 + 1 + (long)(next_random(state) % LINES);
    return script;
}

/* Returns once every byte can be read. It does not show the set anything. */
static void play(long script)
{
    int expected[LINES] = {0};
    char bytes[16];

    at_with(far, write_script, script);
    for (; script; script /= 16)
        expected[script % 16 - 1]++;
    for (int line = 0; line < LINES; line++)
        AWAIT(!expected[line] ||
              recv(served[line], bytes, sizeof bytes, MSG_PEEK) == expected[line]);
}

static void see_order(int room, unsigned events)
{
    struct epoll_event ready[LINES];
    char order[LINES + 1] = "";
    char bytes[16];

    for (int seen = 0, count = 0; (count = MUST(epoll_wait(set, ready, room, 0)));) {
        for (int i = 0; i < count; i++) {
            unsigned line = tag_of(&ready[i]);

            REQUIRE(seen < LINES && read(served[line], bytes, sizeof bytes) > 0);
            order[seen++] = (char)('1' + line);
            if (events & EPOLLONESHOT)
                MUST(epoll_ctl(set, EPOLL_CTL_MOD, served[line],
                               &(struct epoll_event){events, ready[i].data}));
        }
    }
    note("reported %s", order);
}

static const struct server {
    const char *name;
    unsigned events;
    int room;
    bool sleeps; /* between rounds, after which Shunt polls no connection */
} servers[] = {
    {"level", EPOLLIN, LINES, false},
    {"level_after_a_sleep", EPOLLIN, LINES, true},
    {"edge", EPOLLIN | EPOLLET, LINES, false},
    {"edge_after_a_sleep", EPOLLIN | EPOLLET, LINES, true},
    {"one_shot", EPOLLIN | EPOLLONESHOT, LINES, false},
    {"one_at_a_time", EPOLLIN, 1, false},
};

static void play_rounds(const struct server *server)
{
    uint64_t state = 1;

    for (int round = 0; round < ROUNDS; round++) {
        REQUIRE(epoll_wait(set, &(struct epoll_event){0}, 1, server->sleeps ? 5 : 0) == 0);
        play(random_script(&state, 2 + round % 13));
        see_order(server->room, server->events);
    }
}

CASE_FOR_EACH(the_first_unread_byte_sets_the_order, CLIENT_APART, servers)
{
    open_lines(LINES, each->events, false);
    play_rounds(each);
}

/* Between adapters' queues no order is known, so there the connections share a link. */
CASE(the_order_holds_across_links, CLIENT_APART)
{
    open_lines(LINES, EPOLLIN, surroundings.transport == SHUNT_PATH_SHM);
    play_rounds(&servers[0]);
    play_rounds(&servers[1]);
}

CASE(bytes_from_before_a_registration_count_from_it, CLIENT_APART)
{
    open_lines(3, EPOLLIN, false);
    control(set, EPOLL_CTL_DEL, served[1], 0, 1);
    play(0x12);
    control(set, EPOLL_CTL_ADD, served[1], EPOLLIN, 1);
    control(set, EPOLL_CTL_MOD, served[0], EPOLLIN | EPOLLRDHUP, 0);
    play(0x3);
    see_order(LINES, EPOLLIN);
}

CASE(connections_that_stay_ready_take_turns, CLIENT_APART)
{
    struct epoll_event event;

    open_lines(4, EPOLLIN, false);
    play(0x213);
    for (int turn = 0; turn < 12; turn++) {
        if (turn == 4)
            play(0x4);
        REQUIRE(epoll_wait(set, &event, 1, 0) == 1);
        SEE(tag_of(&event));
    }
}

enum { PAIRS = 3000 };

static bool one_on_tcp; /* line 1 is */

static void move_to_tcp(struct end *end)
{
    one_on_tcp = true;
    force_hand_back(end);
}

/* Each pair is a write on one line, then one on the other. The second is answered. */
static void write_pairs(struct end *end)
{
    /* Bytes on TCP may overtake those that are still on their way through an adapter. */
    bool tcp_first = one_on_tcp && surroundings.transport != SHUNT_PATH_SHM;

    (void)end;
    for (int pair = 0; pair < PAIRS / surroundings.slowness; pair++) {
        int first = tcp_first || pair / 3 % 2;

        REQUIRE(write(clients[first], "1", 1) == 1 && write(clients[!first], "2", 1) == 1);
        REQUIRE(read(clients[!first], &(char){0}, 1) == 1);
    }
}

static const struct named_value paths[] = {{"both_fast", false}, {"one_on_tcp", true}};

CASE_FOR_EACH(a_waiting_server_sees_the_first_write_no_later, CLIENT_APART, paths)
{
    struct epoll_event ready[2];
    int firsts = 0;

    /* The kernel polls a level-triggered socket that it has just reported out of turn. */
    open_lines(2, EPOLLIN | EPOLLET, false);
    if (each->value) {
        at(near, move_to_tcp);
        at(far, move_to_tcp);
        /* A hand-back takes the socket into the kernel's set. */
        REQUIRE(epoll_wait(set, ready, 2, quiet_ms()) == 0);
    }

    struct task *client = start(far, write_pairs);
    for (int seconds = 0; seconds < PAIRS / surroundings.slowness;) {
        int count = MUST(epoll_wait(set, ready, 2, LONG_WAIT_MS));
        int asker = -1;

        for (int i = 0; i < count; i++) {
            char byte = 0;

            REQUIRE(read(served[tag_of(&ready[i])], &byte, 1) == 1);
            firsts += byte == '1';
            if (byte == '2')
                asker = served[tag_of(&ready[i])];
        }
        if (asker >= 0)
            REQUIRE(firsts == ++seconds && write(asker, "!", 1) == 1);
    }
    finish(client);
}
