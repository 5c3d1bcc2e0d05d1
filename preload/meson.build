preload_sources = files(
  'bypass.c',
  'descriptors.c',
  'events.c',
  'exec.c',
  'liburing_hooks.c',
  'loader.c',
  'lockdown.c',
  'opening.c',
  'process.c',
  'receive.c',
  'send.c',
  'signals.c',
  'sockets.c',
  'syscall.c',
)

# libc's headers would otherwise rename or wrap the very functions that are defined here.
library_arguments = ['-U_FILE_OFFSET_BITS', '-U_FORTIFY_SOURCE', '-fno-plt']
# A thread that is cancelled in a sleep unwinds from any instruction.
library_arguments += '-fasynchronous-unwind-tables'
# A signal handler must not enter the loader.
library_link_arguments = ['-Wl,-Bsymbolic-functions', '-Wl,-z,nodelete', '-Wl,-z,now']
# The linker would export the ends of each section, which only this library may see.
library_link_arguments += '-Wl,--version-script=' + meson.current_source_dir() / 'hidden.map'
