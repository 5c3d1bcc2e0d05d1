/* Lists the process's open descriptors. It allocates nothing, so a vfork child may call it. */
#pragma once

#include <stdbool.h>

typedef void file_visitor(int fd, void *argument);

void open_files_each(file_visitor *visit, void *argument);

/* Whether the process has an io_uring, or has been seen to. It looks at most once a second. */
bool open_files_have_ring(void);
void open_files_note_ring(void);
