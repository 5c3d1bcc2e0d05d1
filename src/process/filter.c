#include "process/filter.h"

#include <linux/audit.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/syscall.h>

#include "util/compiler.h"
#include "util/newer.h"

#if defined(__x86_64__)
#define ARCHITECTURE AUDIT_ARCH_X86_64
#elif defined(__aarch64__)
#define ARCHITECTURE AUDIT_ARCH_AARCH64
#else
#define ARCHITECTURE 0 /* which filters refuse */
#endif

/* Shunt's own calls, and those that libc and rdma-core make for it. A test compares the source. */
static const short needed[] = {SYS_accept4,        SYS_bind,         SYS_close,
                               SYS_connect,        SYS_dup3,         SYS_epoll_create1,
                               SYS_epoll_ctl,      SYS_epoll_pwait,  SYS_eventfd2,
                               SYS_exit,           SYS_fcntl,        SYS_fstat,
                               SYS_ftruncate,      SYS_futex,        SYS_getpeername,
                               SYS_getpid,         SYS_getsockname,  SYS_getsockopt,
                               SYS_ioctl,          SYS_listen,       SYS_mmap,
                               SYS_mprotect,       SYS_munmap,       SYS_nanosleep,
                               SYS_ppoll,          SYS_preadv2,      SYS_prlimit64,
                               SYS_read,           SYS_recvfrom,     SYS_recvmsg,
                               SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_sendmsg,
                               SYS_sendto,         SYS_setsockopt,   SYS_shutdown,
                               SYS_write,          SYS_rt_sigaction, SYS_rt_tgsigqueueinfo,
                               SYS_gettid};

/* These may fail, which keeps connections on TCP or costs a feature, but must not kill. */
static const short attempted[] = {SYS_brk,
                                  SYS_capget,
                                  SYS_clock_gettime,
                                  SYS_clone,
                                  SYS_clone3,
                                  SYS_close_range,
                                  SYS_faccessat,
                                  SYS_fallocate,
                                  SYS_fchmod,
                                  SYS_fchmodat,
                                  SYS_fdatasync,
                                  SYS_fstatfs,
                                  SYS_getcpu,
                                  SYS_getdents64,
                                  SYS_geteuid,
                                  SYS_getrandom,
                                  SYS_lseek,
                                  SYS_madvise,
                                  SYS_memfd_create,
                                  SYS_newfstatat,
                                  SYS_openat,
                                  SYS_prctl,
                                  SYS_pread64,
                                  SYS_pselect6,
                                  SYS_pwrite64,
                                  SYS_readlinkat,
                                  SYS_rseq,
                                  SYS_sched_getaffinity,
                                  SYS_sched_yield,
                                  SYS_sendfile,
                                  SYS_set_robust_list,
                                  SYS_socket,
                                  SYS_socketpair,
                                  SYS_tgkill,
                                  SYS_uname,
                                  SYS_unlinkat,
                                  SYS_pipe2,
                                  SYS_fgetxattr,
                                  SYS_getuid,
                                  SYS_getgid,
                                  SYS_getegid};

enum { MAY_PASS = 1, MAY_FAIL = 2, MAY_KILL = 4 };

/* What the accumulator may hold at an instruction; 0 where no way leads. */
enum { HOLDS_CALL = 1, HOLDS_ARCHITECTURE = 2, HOLDS_UNKNOWN = 4 };

static unsigned outcome_of(const struct sock_filter *instruction)
{
    if (BPF_RVAL(instruction->code) != BPF_K)
        return MAY_KILL;
    switch (instruction->k & SECCOMP_RET_ACTION_FULL) {
    case SECCOMP_RET_ALLOW:
    case SECCOMP_RET_LOG:
        return MAY_PASS;
    case SECCOMP_RET_ERRNO:
        return MAY_FAIL;
    default:
        return MAY_KILL;
    }
}

static bool is_taken(const struct sock_filter *jump, uint32_t value)
{
    switch (BPF_OP(jump->code)) {
    case BPF_JEQ:
        return value == jump->k;
    case BPF_JGT:
        return value > jump->k;
    case BPF_JGE:
        return value >= jump->k;
    default:
        return value & jump->k;
    }
}

static uint8_t after(const struct sock_filter *instruction, uint8_t held)
{
    unsigned class = BPF_CLASS(instruction->code);
    bool loads = instruction->code == (BPF_LD | BPF_W | BPF_ABS);

    if (loads && instruction->k == offsetof(struct seccomp_data, nr))
        return HOLDS_CALL;
    if (loads && instruction->k == offsetof(struct seccomp_data, arch))
        return HOLDS_ARCHITECTURE;
    return class == BPF_LD || class == BPF_ALU || class == BPF_MISC ? HOLDS_UNKNOWN : held;
}

static void reach(uint8_t *states, uint64_t place, uint8_t held)
{
    states[min_u64(place, BPF_MAXINSNS)] |= held;
}

static void follow_jump(const struct sock_filter *jump, uint8_t *states, size_t place, int call)
{
    for (unsigned held = HOLDS_CALL; held <= HOLDS_UNKNOWN; held *= 2) {
        bool is_known = held != HOLDS_UNKNOWN && BPF_SRC(jump->code) == BPF_K;
        bool taken = is_taken(jump, held == HOLDS_CALL ? (uint32_t)call : ARCHITECTURE);

        if (!is_known || taken)
            reach(states, place + 1 + jump->jt, states[place] & held);
        if (!is_known || !taken)
            reach(states, place + 1 + jump->jf, states[place] & held);
    }
}

/* A filter jumps only forwards, so one pass follows every way through it. */
static unsigned outcomes_of(const struct sock_fprog *filter, int call)
{
    uint8_t states[BPF_MAXINSNS + 1] = {HOLDS_UNKNOWN};
    unsigned outcomes = 0;

    for (size_t place = 0; place < min_u64(filter->len, BPF_MAXINSNS); place++) {
        const struct sock_filter *instruction = &filter->filter[place];

        if (!states[place])
            continue;
        if (BPF_CLASS(instruction->code) == BPF_RET)
            outcomes |= outcome_of(instruction);
        else if (instruction->code == (BPF_JMP | BPF_JA))
            reach(states, place + 1 + instruction->k, states[place]);
        else if (BPF_CLASS(instruction->code) == BPF_JMP)
            follow_jump(instruction, states, place, call);
        else
            reach(states, place + 1, after(instruction, states[place]));
    }
    return outcomes;
}

bool filter_admits_shunt(const struct sock_fprog *filter)
{
    for (size_t i = 0; i < COUNT_OF(needed); i++)
        if (outcomes_of(filter, needed[i]) != MAY_PASS)
            return false;
    for (size_t i = 0; i < COUNT_OF(attempted); i++)
        if (outcomes_of(filter, attempted[i]) & MAY_KILL)
            return false;
    return true;
}
