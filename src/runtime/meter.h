/*
 * The process's CPU time and wall time, and with SHUNT_ESTIMATE the part of the first that the
 * program spends in socket calls. Any thread.
 */
#pragma once

#include "config/settings.h"
#include "util/compiler.h"

/* At load. A forked child's life begins with its counters. */
void meter_start(void);

/* Nanoseconds since 1970. */
uint64_t meter_wall_time(void);

/* For counters that outlive the process: brings its times up to date, unless younger than `age`. */
void meter_note_process(uint64_t age);

/* The first returns 0 for a call that is not to be timed. */
uint64_t meter_begin(void);
void meter_end(uint64_t began);

/* Evaluates `call`, and counts its time if `applies`. */
#define METERED(applies, call)                                                                     \
    ({                                                                                             \
        uint64_t began_ = unlikely(settings.estimate) && (applies) ? meter_begin() : 0;            \
        __auto_type metered_ = (call);                                                             \
        if (unlikely(began_))                                                                      \
            meter_end(began_);                                                                     \
        metered_;                                                                                  \
    })
