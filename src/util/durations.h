/*
 * Shunt's time-outs and pauses, each with its reason. Use the one whose reason is
 * yours before you add another. None of them ends a connection whose peer is merely slow or
 * stopped.
 */
#pragma once

#include <stdint.h>

#define MICROSECONDS UINT64_C(1000)
#define MILLISECONDS (1000 * MICROSECONDS)
#define SECONDS (1000 * MILLISECONDS)
#define FOREVER UINT64_MAX

/* Threads. */

/* Between looks at something that another thread is about to finish. */
#define NAP_TIME (50 * MICROSECONDS)

/* A spin must outlast the peer's wake-up, or two sleepers would never find each other awake. */
#define SPIN_TIME (80 * MICROSECONDS)

/* While only the fast path has events, the kernel's epoll set is asked no more often than this. */
#define KERNEL_POLL_PERIOD (20 * MICROSECONDS)

/* Longer than a thread that is running holds a lock, even to copy a whole window. */
#define LOCK_PATIENCE (500 * MICROSECONDS)

/* Between looks at a change that raises no event. */
#define POLL_PERIOD MILLISECONDS

/* A thread that has been woken runs within this time, unless its host is busy ... */
#define WAKE_TIME (2 * MILLISECONDS)

/* ... and within this time even then. */
#define SCHEDULING_TIME (20 * MILLISECONDS)

/* A fork that takes longer has copied its descriptors already, or is itself waiting for Shunt. */
#define FORK_TIME (100 * MILLISECONDS)

/* The longest that the program waits for one of Shunt's threads, which a disk may hold up. */
#define OWN_THREAD_PATIENCE SECONDS

/* Connections. */

/* A peer that is running answers, and frames and bytes catch up with each other, within this. */
#define ANSWER_TIME (250 * MILLISECONDS)

/* Between looks at something that is in use. So rare a wake-up costs nothing that anybody notices.
 */
#define REVIEW_PERIOD (250 * MILLISECONDS)

/* A hand-back sends a window twice, so a reader that may only be computing gets this long. */
#define BUSY_READER_TIME SECONDS

/* Bytes that are with a kernel or a device arrive within this, even after a delayed
 * acknowledgement. */
#define DELIVERY_TIME SECONDS

/* After trouble, the pause doubles between these. An idle control channel outlasts the longest. */
#define FIRST_PAUSE SECONDS
#define LONGEST_PAUSE (8 * SECONDS)

/* Peers and links. */

/* What queues in switches and the waking of threads add to the shortest round trip. */
#define DELAY_UNDER_LOAD (50 * MICROSECONDS)

/* Shorter than a search, so that each of the other end's tries meets one of ours. */
#define RETRY_PAUSE (500 * MILLISECONDS)

/* It leaves room for a second ARP request. */
#define NEXT_HOP_TIME (1250 * MILLISECONDS)

/* For another process to take a step that needs no device, such as a greeting. */
#define HANDSHAKE_TIME (2 * SECONDS)

/* For steps that do need one: to open the devices, or to make a link. */
#define SETUP_TIME (10 * SECONDS)

/* How long a link, and what is known of a server, stay after their last connection. */
#define IDLE_TIME (10 * SECONDS)

/*
 * The same for what takes firmware or a search to make: verbs links, registered memory, and the way
 * to a host. It spans a job's stages. It is also the longest pause after a link's failure.
 */
#define LONG_IDLE_TIME (180 * SECONDS)

/* A silence of this length cuts a control channel. The other end may take as long again to notice.
 */
#define SILENCE_TIME (25 * SECONDS)

/*
 * How long a frame may take while the control channel is cut: if the network is known to work, and
 * otherwise. The second is as long as TCP tries to deliver by default. Both ends must use the same.
 */
#define REDIAL_TIME (3 * SECONDS)
#define OUTAGE_TIME (925 * SECONDS)

/* The host. */

/* How long a finding about the host stands, if it may well change, and if it is unlikely to. */
#define RECHECK_SOON SECONDS
#define RECHECK_LATER (30 * SECONDS)

/* Between reports, and the CPU time that is worth one: far more than the reporting itself takes. */
#define REPORT_PERIOD (500 * MILLISECONDS)
#define CPU_WORTH_A_REPORT (50 * MILLISECONDS)

/* Between two warnings of a kind, and two reports of a process that stays busy. */
#define LOG_PAUSE (60 * SECONDS)
