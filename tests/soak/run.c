#include "run.h"

#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "options.h"
#include "report.h"
#include "support.h"

enum { LOOK_AGAIN_US = 2000 };

volatile sig_atomic_t is_interrupted;

static void enter(pid_t resident, const char *kind)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/ns/%s", resident, kind);
    MUST(setns(MUST(open(path, O_RDONLY | O_CLOEXEC)), 0));
}

static void start_process(struct run *run, unsigned number)
{
    const char *program = getenv(PROGRAM_VARIABLE);
    pid_t resident = options.hosts[number % 2].resident;
    pid_t pid = MUST(fork());
    char word[16];

    /* Both do it, so the group exists whichever runs first. */
    setpgid(pid, pid);
    run->processes[number].pid = pid;
    if (pid)
        return;
    if (resident) {
        /* Only a thread with a root of its own may change mounts, and TSan has started another. */
        MUST(unshare(CLONE_FS));
        enter(resident, "net");
        enter(resident, "mnt");
    }
    MUST(prctl(PR_SET_PDEATHSIG, SIGKILL));
    MUST(dup2(run->output, STDOUT_FILENO));
    MUST(dup2(run->output, STDERR_FILENO));
    MUST(setenv(LIBRARY_VARIABLE, run->library ? run->library : "", 1));
    MUST(setenv("LD_PRELOAD", run->library ? run->library : "", 1));
    snprintf(word, sizeof word, "%u", number);
    MUST(program ? execl(program, program, "play", word, NULL) : -1);
}

static void start_processes(struct run *run)
{
    for (unsigned i = 0; i < board->plan.count; i++) {
        for (int side = CLIENT; side <= SERVER; side++) {
            const struct habits *end = &board->plan.conversations[i].ends[side];

            if (!run->processes[end->process].pid)
                start_process(run, end->process);
            run->processes[end->process].fatal_signal = end->fatal_signal;
        }
    }
}

/* The command fails for a process that is stopped or has not qualified yet, which does no harm. */
static void switch_shunt(const struct run *run, const struct process *process, const char *state)
{
    char word[16];

    if (!run->library || MUST(fork()))
        return;
    MUST(dup2(MUST(open("/dev/null", O_WRONLY | O_CLOEXEC)), STDOUT_FILENO));
    MUST(dup2(STDOUT_FILENO, STDERR_FILENO));
    /* In that group it cannot outlive the number that it is given. */
    MUST(setpgid(0, process->pid));
    snprintf(word, sizeof word, "%d", process->pid);
    MUST(execl(options.command, options.command, state, word, NULL));
}

static void serve_request(struct run *run, unsigned number, int side)
{
    const struct conversation *conversation = &board->plan.conversations[number];
    struct progress *progress = &board->progress[number][side];
    const struct step *step =
        &conversation->connections[progress->connection].scripts[side].steps[progress->step];
    uint64_t until = now_us() + step->us;

    if (step->action == DO_STOP_PEER) {
        struct process *peer = &run->processes[conversation->ends[!side].process];

        kill(-peer->pid, SIGSTOP);
        peer->resume_at = until > peer->resume_at ? until : peer->resume_at;
    } else {
        struct process *own = &run->processes[conversation->ends[side].process];

        switch_shunt(run, own, "off");
        own->switch_on_at = until;
    }
    progress->has_request = false;
}

static void look_for_end(struct process *process, unsigned number)
{
    siginfo_t end = {0};

    MUST(waitid(P_PID, process->pid, &end, WEXITED | WNOHANG | WNOWAIT));
    if (!end.si_pid)
        return;
    process->has_ended = true;

    bool has_exited = end.si_code == CLD_EXITED;
    if (has_exited == !!process->fatal_signal || end.si_status != process->fatal_signal)
        board_note_failure("crash: process %u ended with %s %d", number,
                           has_exited ? "status" : "signal", end.si_status);
}

static void tend(struct run *run, unsigned number)
{
    struct process *process = &run->processes[number];

    if (process->resume_at && now_us() >= process->resume_at) {
        kill(-process->pid, SIGCONT);
        process->resume_at = 0;
    }
    if (process->switch_on_at && now_us() >= process->switch_on_at) {
        switch_shunt(run, process, "on");
        process->switch_on_at = 0;
    }
    look_for_end(process, number);
}

static void watch(struct run *run)
{
    uint64_t moves = 0, moved_at = now_us();

    for (bool is_running = true; is_running && !board->has_failed && !is_interrupted;) {
        uint64_t earlier = moves;
        bool is_any_stopped = false;

        sleep_us(LOOK_AGAIN_US);
        moves = 0;
        for (unsigned i = 0; i < 2 * board->plan.count; i++) {
            moves += board->progress[i / 2][i % 2].moves;
            if (board->progress[i / 2][i % 2].has_request)
                serve_request(run, i / 2, (int)i % 2);
        }
        is_running = false;
        for (unsigned i = 0; i < PROCESSES_MAX; i++) {
            if (!run->processes[i].pid || run->processes[i].has_ended)
                continue;
            tend(run, i);
            /* A child that is forked as its group is stopped can miss the first SIGCONT. */
            if (!run->processes[i].resume_at && now_us() - moved_at > 500000)
                kill(-run->processes[i].pid, SIGCONT);
            is_running |= !run->processes[i].has_ended;
            is_any_stopped |= run->processes[i].resume_at != 0;
        }
        if (moves != earlier || is_any_stopped)
            moved_at = now_us();
        if (now_us() - moved_at > options.patience * 1000000ULL)
            board_note_failure("hang: nothing has moved for %u s", options.patience);
    }
}

static void end_processes(const struct run *run)
{
    for (unsigned i = 0; i < PROCESSES_MAX; i++)
        if (run->processes[i].pid)
            kill(-run->processes[i].pid, SIGKILL);
    while (wait(NULL) > 0)
        continue;
}

static void measure(struct measures *measures)
{
    for (unsigned i = 0; i < 2 * board->plan.count; i++) {
        const struct progress *progress = &board->progress[i / 2][i % 2];

        if (!progress->is_done)
            board_note_failure("crash: a process exited in the middle of conversation %u", i / 2);
        for (unsigned j = 0; j < board->plan.conversations[i / 2].count; j++) {
            const struct tally *tally = &progress->tallies[j];

            measures->bytes += tally->received;
            /* The kernel also counts the FIN. */
            measures->bytes_on_tcp += smaller(tally->received, tally->received_on_tcp);
        }
    }
}

bool run_program(uint64_t seed, const char *library, const char *pattern_path,
                 struct measures *measures)
{
    struct shared_file file = shared_file_create(sizeof *board);
    struct run run = {.library = library, .output = shared_file_create(0).fd};

    board = shared_file_map(file.path, sizeof *board);
    plan_generate(&board->plan, seed, options.allowed);
    for (int i = 0; i < 2; i++)
        board->addresses[i] = options.hosts[i].address;
    board->may_lose_at_a_kill = library && options.host_count == 2;
    snprintf(board->pattern_path, sizeof board->pattern_path, "%s", pattern_path);
    MUST(setenv(BOARD_VARIABLE, file.path, 1));
    MUST(fcntl(run.output, F_SETFL, O_APPEND));

    start_processes(&run);
    watch(&run);
    *measures = (struct measures){.used = board->plan.used};
    measure(measures);
    if (!library && measures->bytes_on_tcp != measures->bytes)
        board_note_failure("the kernel has not counted all the bytes");

    bool has_passed = !board->has_failed;
    if (!has_passed && !is_interrupted)
        report_failure(&run);
    end_processes(&run);
    munmap(board, sizeof *board);
    close(file.fd);
    close(run.output);
    return has_passed;
}
