/*
 * The service thread: it runs tasks and watches descriptors, one callback at a time and with no
 * lock held but the service lock. Any thread may schedule and watch. Whatever a callback uses is
 * freed only by the service thread itself.
 */
#pragma once

#include "runtime/own_fd.h"
#include "stats/reason.h"

/* A few fixed delays keep every queue in order with no sorting. */
enum delay { DELAY_NONE, DELAY_2_MS, DELAY_20_MS, DELAY_250_MS, DELAY_1_S, DELAY_10_S, DELAYS };

struct task {
    void (*run)(struct task *task);
    struct task *prev, *next;
    uint64_t due;
    enum delay delay;
};

/*
 * Starts the thread unless it runs already. Everything else here needs that to have succeeded.
 * Starting it needs malloc, so a signal handler gets REASON_SHORT: try again at a later call.
 */
enum reason service_start(void);
bool service_is_running(void);

/* Whether work that can wait should, since much is queued already. */
bool service_is_behind(void);
void service_wake(void);

/*
 * Lets one of the program's threads stand in for the service thread, for a few system calls that
 * would not be worth a wake-up. False if that thread has not started, or stays busy.
 */
bool service_try_lock(uint64_t patience);
void service_unlock(void);

/* A task that is already scheduled runs once, at the earlier of the two times. */
void task_schedule(struct task *task, enum delay delay);
void task_cancel(struct task *task);

/* The longest delay that does not pass `duration`, for a task that waits for a deadline. */
enum delay delay_within(uint64_t duration);

/* Calls `on_ready` while any of the epoll `events` holds. No events: stops watching. */
int service_watch(struct own_fd *own, uint32_t events, void (*on_ready)(struct own_fd *own));
void service_close(struct own_fd *own);

/* A socket nearly always has room, so to begin watching for that wakes the thread at once. */
enum socket_watch { WATCH_NOTHING, WATCH_ALL_BUT_ROOM, WATCH_ALL };

/* Runs `task` at every event on one of the program's sockets. The task's memory must never go. */
int service_watch_socket(int fd, struct task *task, enum socket_watch from, enum socket_watch to);
