/* Runs the probe under the preload, and explains its result. */
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/doctor/doctor.h"
#include "cli/doctor/dossier.h"
#include "cli/launch/preload.h"
#include "cli/output/text.h"
#include "cli/report/cure.h"
#include "stats/reason.h"

__attribute__((noreturn)) static void become_probe(int channel, bool with_shunt)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(channel, STDIN_FILENO);
    if (with_shunt)
        preload_add();
    else
        preload_remove();
    dossier_take_log();
    setenv("SHUNT_AFTER", "0", 1);
    unsetenv("SHUNT_STATS_DIR");
    execl("/proc/self/exe", "shunt", "probe", NULL);
    _exit(EXIT_CANNOT_EXECUTE);
}

struct probe_result run_probe(const struct probe_request *request, bool with_shunt)
{
    struct probe_result result = {0};
    int channel[2];

    fflush(NULL);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel) != 0)
        die(EXIT_FAILURE, "cannot make a socket: %m");

    pid_t probe = fork();

    if (probe < 0)
        die(EXIT_FAILURE, "cannot start a process: %m");
    if (probe == 0)
        become_probe(channel[1], with_shunt);
    close(channel[1]);
    if (send(channel[0], request, sizeof *request, MSG_NOSIGNAL) != sizeof *request ||
        recv(channel[0], &result, sizeof result, MSG_WAITALL) != sizeof result)
        result = (struct probe_result){.outcome = PROBE_BROKEN, .problem = "the test process died"};
    close(channel[0]);
    waitpid(probe, NULL, 0);
    return result;
}

static enum reason reason_named(const char *name)
{
    enum reason reason = REASON_NONE;

    while (reason < REASON_COUNT && strcmp(name, reason_name(reason)) != 0)
        reason++;
    return reason;
}

static void judge_path(const char *check, const struct probe_result *result)
{
    const struct shunt_info *info = &result->info;
    uint64_t bytes = info->sent_fast + info->received_fast + info->sent_tcp + info->received_tcp;
    enum reason reason = reason_named(info->reason);

    if (info->send_path == SHUNT_PATH_TCP || info->receive_path == SHUNT_PATH_TCP) {
        finding(VERDICT_FAIL, check, cure_for(reason), "the bytes arrived, but on TCP (%s: %s)",
                info->reason, reason_meaning(reason));
        return;
    }
    finding(VERDICT_OK, check, NULL, "%s of %s went over %s, at %s/s, and the checksums match",
            share_text((double)(info->sent_fast + info->received_fast) / (double)bytes).text,
            size_text(bytes).text, shunt_path_name(info->send_path),
            size_text((uint64_t)((double)bytes / result->seconds)).text);
}

bool check_transfer(const struct probe_request *request)
{
    static const char *const ways_to_connect[] = {
        [PROBE_LOOPBACK] = "bring the loopback interface up",
        [PROBE_LISTEN] = "run --connect on the other host in time, to a free and unfiltered --port",
        [PROBE_CONNECT] = "start --listen first, on a --port that the firewall lets through",
    };
    const char *check = request->role == PROBE_LOOPBACK ? "loopback" : "transfer";
    struct probe_result result = run_probe(request, true);

    if (result.outcome == PROBE_NOT_CONNECTED)
        finding(VERDICT_FAIL, check, ways_to_connect[request->role], "%s", result.problem);
    else if (result.outcome == PROBE_BROKEN)
        finding(VERDICT_FAIL, check,
                "run it again with SHUNT_LOG=debug, and read both ends' output", "%s",
                result.problem);
    else if (!result.preloaded)
        finding(VERDICT_FAIL, check, "unset SHUNT_TRANSPORTS, or else install Shunt again",
                "Shunt was not active in the test process");
    else
        judge_path(check, &result);
    return result.is_to_measure;
}
