#include "script.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "children.h"
#include "support.h"
#include "transfer.h"

enum { LOOK_AGAIN_US = 500 };

static void pause_for(uint32_t us)
{
    doing("sleep", us);
    sleep_us(us);
}

static void move_to_another_number(struct end *end)
{
    int fd = end->habits->closes_on_exec ? CHECK(fcntl(end->fd, F_DUPFD_CLOEXEC, 0))
                                         : CHECK(dup(end->fd));

    waiter_move(&end->waiter, fd);
    CHECK(close(end->fd));
    end->fd = fd;
}

/* There is a limit, since the peer may need this end to read before it can finish. */
static void await_peer(const struct end *end, uint32_t us)
{
    enum { TIME_TO_GO_US = 10000 };

    for (uint64_t limit = now_us() + us; !end->peer->is_leaving && now_us() < limit;)
        pause_for(LOOK_AGAIN_US);
    pause_for(TIME_TO_GO_US);
}

static void ask_the_runner(const struct end *end)
{
    end->progress->has_request = true;
    while (end->progress->has_request)
        pause_for(LOOK_AGAIN_US);
}

/* With no child left, the socket ends with this process. */
static void prepare_to_go(struct end *end)
{
    children_await_idle(end);
    end->progress->is_done = true;
    end->own->is_leaving = true;
}

static void kill_after(struct end *end, uint32_t us)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL,
                             .sigev_signo = end->habits->fatal_signal};
    timer_t timer;

    prepare_to_go(end);
    MUST(timer_create(CLOCK_MONOTONIC, &event, &timer));
    MUST(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = us * 1000L}, NULL));
}

static void die(struct end *end, uint32_t quiet_us)
{
    children_await_idle(end);
    if (quiet_us)
        pause_for(quiet_us);
    prepare_to_go(end);
    CHECK(kill(getpid(), end->habits->fatal_signal));
    for (;;)
        pause();
}

static void take_step(struct end *end, const struct step *step, struct dice dice)
{
    switch (step->action) {
    case DO_SHUTDOWN:
        end->own->is_leaving = true;
        CHECK(shutdown(end->fd, SHUT_WR));
        break;
    case DO_CLOSE:
        end->own->is_leaving = true;
        CHECK(close(end->fd));
        break;
    case DO_DUP:
        move_to_another_number(end);
        break;
    case DO_PAUSE:
        pause_for(step->us);
        break;
    case DO_AWAIT_PEER:
        await_peer(end, step->us);
        break;
    case DO_IDLE_CHILD:
        children_start_idle(end, step);
        break;
    case DO_STOP_PEER:
    case DO_SWITCH_OFF:
        ask_the_runner(end);
        break;
    case DO_EXIT:
        prepare_to_go(end);
        doing("exit", 0);
        exit(0);
    case DO_KILL_SOON:
        kill_after(end, step->us);
        break;
    case DO_KILL:
        die(end, step->us);
        break;
    default:
        transfer(end, step, dice);
    }
}

void script_run(struct end *end, unsigned first, unsigned limit)
{
    struct dice dice = dice_for((struct dice){board->plan.seed}, end_stream(end, end->side));

    end_start(end);
    for (unsigned i = first; i < limit; i++) {
        const struct step *step = &end->connection->scripts[end->side].steps[i];

        end->progress->step = i;
        end->progress->moves++;
        if (step->action == DO_LEND || step->action == DO_GIVE) {
            unsigned next = step->action == DO_LEND ? i + 2 : limit;

            children_delegate(end, step, i + 1, next);
            i = next - 1;
        } else {
            /* Not by the step's number, which changes when an ingredient is left out. */
            take_step(end, step, dice_for(dice, end->own->sent + end->own->received));
        }
    }
    end_stop(end);
}
