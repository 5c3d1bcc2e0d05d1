/* Lists the process's open descriptors. It allocates nothing, so a vfork child may call it. */
#pragma once

void open_files_each(void (*visit)(int fd));
