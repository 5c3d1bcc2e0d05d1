/* memcpy, for the program's bytes. */
#pragma once

#include <string.h>

#include "util/compiler.h"

/* Up to this size glibc uses vector moves, and above it `rep movsb`. */
enum { COPY_PIECE = 2048 };

/*
 * On AMD's Zen, `rep movsb` is several times slower if the target lies just after the source within
 * a page. malloc's large blocks start 16 bytes into a page, so that is common.
 */
INLINE void copy_bytes(char *target, const char *source, size_t size)
{
    if (unlikely(size > COPY_PIECE) && ((uintptr_t)target - (uintptr_t)source - 1) % 4096 < 63) {
        for (size_t piece = COPY_PIECE; size > piece; size -= piece) {
            __asm__("" : "+r"(piece)); /* or the compiler would inline that same instruction */
            memcpy(target, source, piece);
            target += piece;
            source += piece;
        }
    }
    memcpy(target, source, size);
}
