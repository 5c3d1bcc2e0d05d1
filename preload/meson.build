preload_sources = files(
  'bypass.c',
  'descriptors.c',
  'events.c',
  'exec.c',
  'process.c',
  'receive.c',
  'send.c',
  'sockets.c',
  'syscall.c',
)

# libc's headers would otherwise rename or wrap the very functions that are defined here.
library_arguments = ['-U_FILE_OFFSET_BITS', '-U_FORTIFY_SOURCE', '-fno-plt']
library_link_arguments = ['-Wl,-Bsymbolic-functions', '-Wl,-z,nodelete']
