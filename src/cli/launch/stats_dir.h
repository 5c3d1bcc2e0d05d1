/*
 * A temporary directory for counters. Children that drop their privileges must be able to write
 * there, and strangers must not. So it is open to all, but has a secret name inside an outer one
 * that nobody else can list.
 */
#pragma once

#include <stdbool.h>

struct stats_dir {
    char *directory;
    char *outer;
    int lock; /* on `outer`, to show that it is in use */
};

/* Says why when it returns false. */
bool stats_dir_make(struct stats_dir *dir);
void stats_dir_remove(struct stats_dir *dir);
