/* Lists the process's open descriptors. It allocates nothing, so a vfork child may call it. */
#pragma once

typedef void file_visitor(int fd, void *argument);

void open_files_each(file_visitor *visit, void *argument);
