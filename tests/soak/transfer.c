#include "transfer.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/socket.h>

#include "judge.h"
#include "kernel.h"
#include "support.h"

static bool has_more(const struct flow *flow)
{
    return flow && (flow->left || flow->reads_to_end) && !flow->end->own->was_reset;
}

/* An edge comes only after EAGAIN, so that way of waiting goes on until then. */
static void use_up(struct waiter *waiter, int event, const struct flow *flow, struct outcome *made)
{
    if ((made->result < 0 && made->error == EAGAIN) ||
        (waiter->way != WAIT_EDGE && flow->end->habits->waits_first))
        waiter->ready &= ~event;
}

/* Either flow may be null. With both, the socket must not be a blocking one. */
static void pump(struct waiter *waiter, struct flow *out, struct flow *in)
{
    while (has_more(out) || has_more(in)) {
        int events = (has_more(out) ? POLLOUT : 0) | (has_more(in) ? POLLIN : 0);
        bool waits = waiter->way != WAIT_BLOCKING && !(waiter->ready & events);

        if (waits)
            waiter_wait(waiter, events);
        if (waiter->way != WAIT_BLOCKING)
            events &= waiter->ready;
        if (out && events & POLLOUT) {
            struct outcome outcome = call_send(out);

            judge_send(out, &outcome);
            use_up(waiter, POLLOUT, out, &outcome);
        }
        if (in && events & POLLIN) {
            struct outcome outcome = call_receive(in);

            judge_receive(in, &outcome, waits && waiter->way != WAIT_EDGE);
            use_up(waiter, POLLIN, in, &outcome);
        }
    }
}

static void *send_alongside(void *argument)
{
    struct flow *out = argument;
    struct waiter waiter;

    end_join_as_sender(out->end);
    waiter_open(&waiter, out->end->habits->waiting, out->end->fd);
    pump(&waiter, out, NULL);
    waiter_close(&waiter);
    out->end->progress->activities[SENDING].thread = 0;
    return NULL;
}

static void both_at_once(struct end *end, const struct step *step, struct flow *out,
                         struct flow *in)
{
    pthread_t thread;

    if (!step->has_two_threads) {
        pump(&end->waiter, out, in);
        return;
    }
    if ((errno = pthread_create(&thread, NULL, send_alongside, out)))
        fail("pthread_create: %m");
    pump(&end->waiter, NULL, in);
    doing("pthread_join", 0);
    pthread_join(thread, NULL);
}

/* TCP calls a socket writable until two thirds of its buffer are in use, overhead included. */
static void write_ahead(struct end *end, struct flow *out)
{
    int buffer = 0;

    CHECK(getsockopt(end->fd, SOL_SOCKET, SO_SNDBUF, &buffer, &(socklen_t){sizeof buffer}));

    uint64_t later = out->left - smaller(out->left, buffer / 2);
    out->left -= later;
    pump(&end->waiter, out, NULL);
    out->left = later;
}

static FILE *open_file(const struct end *end, const char *mode)
{
    FILE *file = fdopen(CHECK(fcntl(end->fd, F_DUPFD_CLOEXEC, 0)), mode);

    if (!file || setvbuf(file, NULL, _IONBF, 0) != 0)
        fail("fdopen: %m");
    return file;
}

void transfer(struct end *end, const struct step *step, struct dice dice)
{
    struct flow out = {end, dice_for(dice, SENDING), .piece = step->piece};
    struct flow in = {end, dice_for(dice, RECEIVING), .piece = step->piece,
                      .reads_to_end = step->action == DO_READ_TO_END};

    if (step->uses_stdio) {
        out.file = open_file(end, "w");
        in.file = open_file(end, "r");
    }
    for (uint32_t i = 0; i < step->times; i++) {
        out.left = step->send;
        in.left = step->receive;
        if (end->waiter.way != WAIT_EDGE && !end->habits->waits_first)
            end->waiter.ready = POLLIN | POLLOUT;
        if (step->action == DO_WRITE_FIRST)
            write_ahead(end, &out);
        if (step->action == DO_WRITE_FIRST || step->action == DO_DUPLEX)
            both_at_once(end, step, &out, &in);
        if (step->action == DO_ANSWER)
            pump(&end->waiter, NULL, &in);
        pump(&end->waiter, &out, NULL);
        pump(&end->waiter, NULL, &in);
    }
    if (step->uses_stdio) {
        CHECK(fclose(out.file));
        CHECK(fclose(in.file));
    }
    end->own->received_on_tcp = kernel_bytes_received(end->fd);
}
