/* A fork that comes while Shunt's thread is still closing something. */
#include <sys/mman.h>

#include "rig/rig.h"

enum { ROUNDS = 8, BALLAST = 512 << 20 };

static pid_t (*chosen_fork)(void);
static volatile pid_t forked;

static void fork_now(int signal)
{
    (void)signal;
    forked = chosen_fork();
}

static const struct {
    const char *name;
    pid_t (*call)(void);
    bool in_handler;
} forks[] = {{"fork", fork, false}, {"_Fork", _Fork, false}, {"in_a_handler", _Fork, true}};

/* fork copies descriptors first, and then memory from the bottom up, so this holds them apart. */
static void make_forks_slow(void)
{
    char *ballast = mmap(NULL, BALLAST, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    REQUIRE(ballast != MAP_FAILED);
    madvise(ballast, BALLAST, MADV_NOHUGEPAGE);
    /* Pages that were only read take no memory, but one write makes fork copy all their entries. */
    ballast[0] = 1;
    for (size_t at = 0; at < BALLAST; at += 4 * KIB)
        (void)*(volatile char *)&ballast[at];
}

CASE_FOR_EACH(a_child_does_not_keep_what_was_closed_before, TWO_PROCESSES, forks)
{
    make_forks_slow();
    chosen_fork = each->call;
    MUST(sigaction(SIGUSR2, &(struct sigaction){.sa_handler = fork_now}, NULL));
    for (int round = 0; round < ROUNDS; round++) {
        /* A socket that has been shared is kept open until the peer's Shunt has answered. */
        note_status("the shell", system("exit"));
        put(near, 1000);
        MUST(close(near->fd));
        if (each->in_handler)
            raise(SIGUSR2);
        else
            fork_now(0);
        while (MUST(forked) == 0)
            pause();
        near->fd = -1;
        take_to_the_end(far);
        MUST(kill(forked, SIGKILL));
        reap(forked);
        hang_up(far);
        connect_accelerated(near);
    }
}
