#include "cli/vouch/authority.h"

#include <dlfcn.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "cli/command.h"
#include "cli/timing.h"
#include "config/secret.h"
#include "util/socket_diag.h"

static hash_function *hash;
static int diagnostics;
static struct keys master_keys;
static bool has_keys;

/* It says what is wrong, unless that is what it said last. */
static void read_secrets(void)
{
    static struct secret secrets[SECRETS];
    static char said[sizeof secrets[0].problem];

    has_keys = secret_read(&secrets[0]) == REASON_NONE;

    const char *problem = !has_keys                                      ? secrets[0].problem
                          : secret_read_second(&secrets[1], &secrets[0]) ? secrets[1].problem
                                                                         : "";
    if (*problem && strcmp(problem, said) != 0)
        say("%s", problem);
    memcpy(said, problem, strlen(problem) + 1);
    for (int i = 0; has_keys && i < SECRETS; i++) {
        const struct secret *secret = secrets[i].length ? &secrets[i] : &secrets[0];

        hash(master_keys.of[i], KEY_SIZE, secret->bytes, secret->length, NULL, 0);
    }
}

/* So a new secret takes effect by itself. */
static void refresh_secrets(void)
{
    static double read_at;

    if (monotonic_seconds() < read_at + 1)
        return;
    read_secrets();
    read_at = monotonic_seconds();
}

/* Otherwise all the users that its namespace does not map would seem to be one. */
static bool sees_every_user(void)
{
    FILE *map = fopen("/proc/self/uid_map", "re");
    char line[64] = "";
    bool is_whole = map && fgets(line, sizeof line, map) && strstr(line, " 4294967295\n");

    if (map)
        fclose(map);
    return is_whole;
}

void authority_open(void)
{
    void *sodium = dlopen(SODIUM_LIBRARY, RTLD_NOW) ?: dlopen(NEWER_SODIUM_LIBRARY, RTLD_NOW);
    int (*init)(void) = sodium ? dlsym(sodium, "sodium_init") : NULL;

    if (!sees_every_user())
        die(EXIT_FAILURE, "it cannot tell users apart in a user namespace, or without /proc");
    prctl(PR_SET_DUMPABLE, 0);
    if (!init || init() < 0 || !(hash = dlsym(sodium, "crypto_generichash")))
        die(EXIT_FAILURE, "cannot load libsodium; install libsodium23");
    diagnostics = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (diagnostics < 0)
        die(EXIT_FAILURE, "cannot ask the kernel who owns a socket: %m");
    read_secrets();
    if (!has_keys)
        exit(EXIT_FAILURE);
}

/*
 * The lookup is in this network namespace, so a socket in one of the user's own making is not
 * found. Root could read the secret anyway.
 */
static bool owns(uid_t user, const struct tuple *tuple)
{
    struct diag_request request = diag_request_for(tuple);
    struct diag_answer answer;
    ssize_t size = send(diagnostics, &request, sizeof request, MSG_DONTWAIT);

    /* The kernel answers before the send returns. */
    if (size > 0)
        size = recv(diagnostics, &answer, sizeof answer, MSG_DONTWAIT);
    return diag_has_found(&answer, size, tuple) &&
           diag_is_held_open(answer.body.idiag_state, answer.body.idiag_inode) &&
           (user == answer.body.idiag_uid || user == 0);
}

struct vouch_answer authority_answer(const struct vouch_request *request, uid_t user)
{
    struct vouch_answer answer = {.id = request->id};

    refresh_secrets();
    answer.is_granted = has_keys && owns(user, &request->subject.tuple);
    for (int i = 0; answer.is_granted && i < SECRETS; i++)
        subject_hash(hash, &request->subject, master_keys.of[i], answer.keys.of[i]);
    return answer;
}
