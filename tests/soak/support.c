#include "support.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

long must(long result, const char *what)
{
    if (result == -1) {
        fprintf(stderr, "soak: %s: %m\n", what);
        _exit(2);
    }
    return result;
}

uint64_t now_us(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000ULL + now.tv_nsec / 1000;
}

void sleep_us(uint64_t us)
{
    uint64_t end = now_us() + us;
    struct timespec until = {end / 1000000, end % 1000000 * 1000};

    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR)
        continue;
}

struct shared_file shared_file_create(size_t size)
{
    struct shared_file file = {.fd = MUST(memfd_create("soak", MFD_CLOEXEC))};

    MUST(ftruncate(file.fd, size));
    snprintf(file.path, sizeof file.path, "/proc/%d/fd/%d", getpid(), file.fd);
    return file;
}

void *shared_file_map(const char *path, size_t size)
{
    int fd = MUST(open(path, O_RDWR | O_CLOEXEC));
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    MUST(memory);
    close(fd);
    return memory;
}
