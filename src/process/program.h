/*
 * Foresees whether a new program will run Shunt, from its file and its environment, as the kernel
 * and the loader will see them. It allocates nothing, so a vfork child may call it.
 */
#pragma once

#include <stdbool.h>

struct program {
    int folder;       /* where a relative `path` starts; with an empty one, the file itself */
    const char *path; /* if `searches` and it has no slash, a name to find in PATH */
    char *const *environment;
    bool searches;
    bool may_change_directory; /* before it starts, so no relative path can be followed */
};

/* Once, at load: notes how the loader found this library. */
void program_prepare(void);

/* True when in doubt. False if there is no such program, since then nothing will start. */
bool program_lacks_shunt(const struct program *program);
