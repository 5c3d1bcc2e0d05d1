/* What a link's probe carries: bytes in which a part that is moved, repeated or left out shows. */
#pragma once

#include "util/compiler.h"

INLINE uint8_t known_byte(size_t offset)
{
    return (uint8_t)(1 + (offset * (offset + 1) / 2 + offset / 251) % 251);
}

INLINE void known_bytes_fill(uint8_t *bytes, size_t offset, size_t size)
{
    for (size_t i = 0; i < size; i++)
        bytes[i] = known_byte(offset + i);
}

INLINE bool known_bytes_match(const uint8_t *bytes, size_t offset, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (bytes[i] != known_byte(offset + i))
            return false;
    return true;
}
