/*
 * Random sequences of calls. A seed fixes the sequence, and every step waits for its effects to
 * reach the other end, so the trace depends on nothing else.
 */
#include <sys/param.h>

#include "rig/rig.h"

enum { CONNECTIONS = 3, OPEN_STEPS = 40, ENDING_STEPS = 25, UNREAD_MAX = 40000 };

/* Just enough of TCP to know what to wait for. The results themselves come from the kernel. */
static struct {
    struct side {
        bool shut_reading, shut_writing, lingers_zero;
    } sides[2];
    bool over;        /* reset, or ended by both */
    bool handed_back; /* by a step that is meant to */
} model;

static uint64_t generator;
static int sets[2]; /* each end's, in its own process */

static struct side *side_of(const struct end *end)
{
    return &model.sides[end == far];
}

static size_t below(uint64_t *state, size_t limit)
{
    return next_random(state) % limit;
}

/* Small sizes are as likely as large ones. */
static size_t any_size(uint64_t *state)
{
    size_t limit = (size_t)1 << below(state, 16);

    return below(state, limit + 1);
}

static int any_events(uint64_t *state)
{
    return (int)next_random(state) & ALL_EVENTS;
}

/* These run in the end's process, and draw their choices from the number that they are given. */

static void send_somehow(struct end *end, long choices)
{
    static const int flag_sets[] = {0, MSG_NOSIGNAL, MSG_DONTWAIT};
    uint64_t state = choices;
    const struct transfer_call *call = &send_calls[below(&state, COUNT(send_calls))];
    int flags = call->takes_flags ? flag_sets[below(&state, COUNT(flag_sets))] : 0;
    size_t size = any_size(&state);

    size = MIN(size, UNREAD_MAX - MIN(unread(end->peer), UNREAD_MAX));
    note("%s of %zu bytes with flags %#x", call->name, size, flags);
    see_sent(end, call->name, call->call(end->fd, outgoing(end), size, flags));
}

static void receive_somehow(struct end *end, long choices)
{
    static const int flag_sets[] = {0, 0, MSG_PEEK, MSG_WAITALL, MSG_DONTWAIT, MSG_TRUNC};
    static char bytes[32 * KIB];
    uint64_t state = choices;
    const struct transfer_call *call = &receive_calls[below(&state, COUNT(receive_calls))];
    int flags = call->takes_flags ? flag_sets[below(&state, COUNT(flag_sets))] : 0;
    size_t size = any_size(&state);

    note("%s of %zu bytes with flags %#x", call->name, size, flags);
    long result = call->call(end->fd, bytes, size, flags);
    if (flags & MSG_TRUNC)
        end->received += see(call->name, result) > 0 ? result : 0;
    else if (flags & MSG_PEEK)
        see_peeked(end, bytes, call->name, result);
    else
        see_received(end, bytes, call->name, result);
}

static void wait_somehow(struct end *end, long choices)
{
    uint64_t state = choices;
    const struct wait_call *call = &wait_calls[below(&state, COUNT(wait_calls))];

    see_wait(call, end->fd, any_events(&state), 0);
}

static void move_to_a_duplicate(struct end *end, long choices)
{
    const struct dup_call *call = &dup_calls[(uint64_t)choices % COUNT(dup_calls)];
    /* Its number is not noted: Shunt's thread holds a low one for a moment when it opens a file. */
    int copy = MUST(call->call(end->fd));

    note("%s", call->name);
    control(sets[end == far], EPOLL_CTL_DEL, end->fd, 0, 0);
    hang_up(end);
    end->fd = copy;
}

static void change_the_set(struct end *end, long choices)
{
    uint64_t state = choices;
    int operation = EPOLL_CTL_ADD + (int)below(&state, 3);
    unsigned trigger = below(&state, 2) ? EPOLLONESHOT : 0;
    unsigned events = any_events(&state) | trigger;

    control(sets[end == far], operation, end->fd, events, below(&state, 256));
}

static void look_at_the_set(struct end *end)
{
    see_set(sets[end == far], 0);
}

static void prepare(struct end *end)
{
    if (sets[end == far])
        close(sets[end == far]);
    sets[end == far] = new_set();
    set_option(end->fd, IPPROTO_TCP, TCP_NODELAY, true);
    set_nonblocking(end, true);
}

static void do_nothing(struct end *end)
{
    (void)end;
}

/* The rest run beside the model. */

static void settle_reset(struct end *end)
{
    if (end->fd < 0)
        return;
    await_events(end, RESET_EVENTS);
    await_state(end, TCP_CLOSE);
}

static void settle_fin(struct end *sender)
{
    struct end *receiver = sender->peer;

    if (model.over || side_of(sender)->shut_writing)
        return;
    side_of(sender)->shut_writing = true;
    model.over = side_of(receiver)->shut_writing;
    if (receiver->fd >= 0) {
        await_state(receiver, model.over ? TCP_CLOSE : TCP_CLOSE_WAIT);
        await_events(receiver, POLLRDHUP);
    }
    if (sender->fd >= 0 && model.over)
        await_state(sender, TCP_CLOSE);
}

static void step_send(struct end *end)
{
    const struct side *other = side_of(end->peer);
    uint64_t before = end->sent;

    at_with(end, send_somehow, (long)next_random(&generator));
    if (end->sent == before)
        return;
    if (end->peer->fd >= 0 && !(other->shut_reading && other->shut_writing)) {
        await_arrival(end->peer);
        return;
    }
    model.over = true;
    settle_reset(end);
    settle_reset(end->peer);
}

/* Until the hand-back is over, it is open whether the peer's next bytes precede a shutdown. */
static void await_kernel(struct end *end)
{
    struct shunt_info info;

    if (!delegated(end, await_kernel))
        AWAIT(shunt_query(end->fd, &info) < 0 || info.window == 0);
}

/* A sender has no room for the moment in which it hands back. */
static void await_sending_on_tcp(struct end *end)
{
    struct shunt_info info;

    if (delegated(end, await_sending_on_tcp))
        return;
    AWAIT(shunt_query(end->fd, &info) < 0 || info.send_path == SHUNT_PATH_TCP);
    await_events(end, POLLOUT);
}

static void step_shutdown(struct end *end)
{
    long how = (long)below(&generator, 3);

    shut(end, how);
    side_of(end)->shut_reading |= how != SHUT_WR;
    if (!model.over && side_of(end)->shut_reading && (how != SHUT_RD || side_of(end)->shut_writing))
        await_kernel(end);
    if (!model.over && how != SHUT_WR && end->peer->fd >= 0)
        await_sending_on_tcp(end->peer);
    if (how != SHUT_RD)
        settle_fin(end);
}

static void step_close(struct end *end)
{
    bool resets = unread(end) > 0 || side_of(end)->lingers_zero;

    hang_up(end);
    if (resets && !model.over) {
        model.over = true;
        settle_reset(end->peer);
    }
    settle_fin(end);
}

static void step_linger(struct end *end)
{
    set_linger(end, 0);
    side_of(end)->lingers_zero = true;
}

static void step_hand_back(struct end *end)
{
    force_hand_back(end);
    model.handed_back = true;
}

static void step_fork(struct end *end)
{
    (void)end;
    finish(start_child(do_nothing));
}

static const struct step {
    unsigned weight_while_open, weight_while_ending;
    action *beside_the_model; /* one of the three is set */
    action *at_the_end;
    action_with *with_choices;
} steps[] = {
    {60, 20, .beside_the_model = step_send},    {60, 25, .with_choices = receive_somehow},
    {15, 10, .with_choices = wait_somehow},     {20, 6, .with_choices = change_the_set},
    {20, 10, .at_the_end = look_at_the_set},    {10, 5, .at_the_end = see_readable_bytes},
    {2, 4, .at_the_end = see_socket_error},     {5, 2, .with_choices = move_to_a_duplicate},
    {2, 1, .beside_the_model = step_fork},      {1, 1, .beside_the_model = step_hand_back},
    {0, 10, .beside_the_model = step_shutdown}, {0, 2, .beside_the_model = step_linger},
    {0, 5, .beside_the_model = step_close},
};

static void take_a_step(bool ending)
{
    enum { HEAVIEST = 60 };
    struct end *end = below(&generator, 2) ? near : far;
    const struct step *step;

    do
        step = &steps[below(&generator, COUNT(steps))];
    while (below(&generator, HEAVIEST) >=
           (ending ? step->weight_while_ending : step->weight_while_open));
    if (end->fd < 0)
        end = end->peer;
    if (end->fd < 0)
        return;
    if (step->beside_the_model)
        step->beside_the_model(end);
    else if (step->at_the_end)
        at(end, step->at_the_end);
    else
        at_with(end, step->with_choices, (long)next_random(&generator));
}

static void live_and_end(void)
{
    memset(&model, 0, sizeof model);
    connect_accelerated(below(&generator, 2) ? near : far);
    at(near, prepare);
    at(far, prepare);
    for (int i = 0; i < OPEN_STEPS; i++) {
        take_a_step(false);
        if (i == OPEN_STEPS / 2 && !model.handed_back)
            prove_still_accelerated();
    }
    for (int i = 0; i < ENDING_STEPS; i++)
        take_a_step(true);
    if (near->fd >= 0)
        hang_up(near);
    if (far->fd >= 0)
        hang_up(far);
}

CASE(sequence, SEEDED | UNCONNECTED | NO_LEAKS)
{
    generator = variant;
    for (int i = 0; i < CONNECTIONS; i++)
        live_and_end();
}
