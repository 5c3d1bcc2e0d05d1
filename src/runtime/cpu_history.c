#include "runtime/cpu_history.h"

#include "util/clock.h"

enum { SAMPLES = 2 + SECONDS * RECENT_STEPS * RECENT_STEP_SECONDS / REPORT_PERIOD };

static PER_PROCESS struct {
    struct {
        uint64_t time, cpu;
    } samples[SAMPLES];
    uint64_t count;
} history;

void cpu_history_update(struct counters_header *header)
{
    uint64_t oldest = history.count - min_u64(history.count, SAMPLES - 1);
    uint64_t place = history.count++;
    uint64_t cpu = history.samples[place % SAMPLES].cpu = header->cpu.in_all;

    history.samples[place % SAMPLES].time = header->lifetime.noted;
    for (uint64_t step = 0; step < RECENT_STEPS; step++) {
        uint64_t start = header->lifetime.noted - (step + 1) * RECENT_STEP_SECONDS * SECONDS;

        while (place > oldest && history.samples[place % SAMPLES].time > start + REPORT_PERIOD / 2)
            place--;
        header->recent_cpu_ms[step] = (cpu - history.samples[place % SAMPLES].cpu) / MILLISECONDS;
        cpu = history.samples[place % SAMPLES].cpu;
    }
}
