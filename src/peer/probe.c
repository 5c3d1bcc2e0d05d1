#include "peer/probe.h"

#include "config/settings.h"
#include "memory/placement.h"
#include "peer/neighbour.h"
#include "peer/seal.h"
#include "peer/search.h"
#include "runtime/worker.h"
#include "transport/transport.h"
#include "util/clock.h"

/* While `busy`, another thread has the results. */
static PER_PROCESS struct {
    struct job job;
    struct task done;
    bool busy;
    uint64_t valid_until;
    uint8_t paths;
    enum reason reason;
    struct task prepare;
    _Atomic unsigned answers;
    _Atomic bool is_locking_down;
} probing;

static void probe(struct job *job)
{
    enum reason reason = seal_init();

    (void)job;
    probing.paths = 0;
    probing.reason = reason;
    placement_init();
    for (unsigned i = 0; !reason && i < settings.transports.count; i++) {
        enum shunt_path path = settings.transports.paths[i];

        if (path == SHUNT_PATH_SHM)
            continue;

        enum reason failure = transport_for(path)->probe(probing.is_locking_down);
        if (!failure)
            probing.paths |= (uint8_t)(1U << path);
        else if (!probing.reason || failure == REASON_FORKED)
            probing.reason = failure;
    }
    /* With no directory and no RDMA, a hello can at least show that the other end is a neighbour.
     */
    if (!reason && !seal_is_vouched() && settings_allow_transport(SHUNT_PATH_SHM) &&
        (!probing.paths || neighbours_have_directory()))
        probing.paths |= SHM_PATH;
    if (!probing.paths && !probing.reason)
        probing.reason = REASON_NO_SECRET; /* which is all that neighbours could use */
    task_schedule(&probing.done, DELAY_NONE);
}

/* It has a thread of its own, so that a process without a secret is not left with a worker. */
static void *read_secret(void *unused)
{
    thread_become_internal("shunt-secret");
    probing.reason = seal_read_secret();
    task_schedule(&probing.done, DELAY_NONE);
    return unused;
}

static enum reason refresh(void);

static void take_probe(struct task *task)
{
    (void)task;
    probing.busy = false;
    /* With neither, the secret has just been read, and the probe is still to come. */
    if (probing.paths || probing.reason)
        probing.valid_until =
            deadline_after(probing.reason == REASON_NO_SECRET ? 5 * RECHECK_SOON : REVIEW_PERIOD);
    else if (refresh() == REASON_PENDING)
        return;
    probing.answers++;
    searches_resume();
}

static enum reason start_probe(void)
{
    probing.job.run = probe;
    probing.done.run = take_probe;
    if (!seal_is_possible())
        return thread_start(read_secret, NULL) ? REASON_NONE : REASON_NO_THREAD;

    enum reason reason = worker_start();
    if (!reason)
        job_submit(&probing.job);
    return reason;
}

/* REASON_NONE if the results are fresh. */
static enum reason refresh(void)
{
    enum reason reason = REASON_NONE;

    if (time_until(probing.valid_until))
        return REASON_NONE;
    if (!probing.busy)
        reason = start_probe();
    probing.busy = !reason;
    return reason ? reason : REASON_PENDING;
}

enum reason probe_transports(struct probe_results *results)
{
    enum reason reason = refresh();

    if (!reason)
        *results = (struct probe_results){probing.paths, probing.reason};
    return reason;
}

void peers_prepare(void)
{
    if (settings_allow_rdma() || (settings.transports.count && neighbours_have_directory()))
        seal_read_secret();
}

static void prepare(struct task *task)
{
    if (probing.busy) {
        task_schedule(task, DELAY_2_MS);
        return;
    }
    locality_prepare();
    probing.valid_until = 0;
    if (!seal_is_possible() || refresh() != REASON_PENDING)
        probing.answers++;
}

void peers_prepare_fully(void)
{
    unsigned answers = probing.answers;

    if (atomic_exchange(&probing.is_locking_down, true))
        return;
    peers_prepare();
    probing.prepare.run = prepare;
    task_schedule(&probing.prepare, DELAY_NONE);
    for (uint64_t deadline = deadline_after(SETUP_TIME);
         probing.answers == answers && time_until(deadline);)
        thread_nap(NAP_TIME);
}
