/*
 * The two programs, each a writer and a reader that would finish on kernel TCP, and the judge of
 * what they see: every byte once and in order, or an error that something excuses.
 */
#pragma once

#include "end.h"

enum habit {
    HABIT_HALF_CLOSE, /* writes, shuts down, and reads to the end */
    HABIT_COUNT,      /* leaves as soon as it has written and read all that was planned */
    HABIT_AWAIT_END,  /* leaves when the peer has ended its stream */
};

enum pace {
    PACE_EAGER,
    PACE_AFTER_WRITING,
    PACE_SLOW, /* reads nothing until all else has come to rest */
};

struct program {
    uint64_t planned;
    enum habit habit;
    enum pace pace;
    enum leaving way_out;

    uint64_t accepted;
    uint64_t received;
    bool writer_waits, reader_waits;
    bool done_writing, done_reading;
    bool ended_stream; /* by shutdown, close or death */
    bool left;
    bool told;       /* it has had the connection's error */
    bool owed_reset; /* the peer closed with its bytes unread */
};

extern struct program programs[SIDES];

void programs_start(uint64_t unit);

bool program_can_write(enum side side);
void program_write(enum side side);
bool program_can_read(enum side side);
void program_read(enum side side);
bool program_can_finish(enum side side);
void program_finish(enum side side);

/* The program has closed its socket, or is dead. */
void program_stop(enum side side);

/* From now on errors are allowed. */
void excuse(enum side side, const char *why);
bool is_excused(void);
