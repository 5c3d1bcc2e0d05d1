# The library's own objects, linked so that inject.c can make their calls fail.
wrapped = ['heap_alloc', 'heap_grow', 'sys_map', 'own_take', 'own_duplicate', 'own_adopt_foreign',
  'thread_start', 'library_open']
wrap_arguments = []
foreach name : wrapped
  wrap_arguments += '-Wl,--wrap=' + name
endforeach

shared_library('shunt-faulty', 'inject.c',
  objects: shunt_library.extract_all_objects(recursive: false),
  link_args: library_link_arguments + wrap_arguments, include_directories: source_include,
  dependencies: threads, gnu_symbol_visibility: 'hidden')

shared_library('shunt-old-kernel', 'old_kernel.c',
  objects: shunt_library.extract_all_objects(recursive: false),
  link_args: library_link_arguments + '-Wl,--wrap=sys_set_option',
  include_directories: source_include, dependencies: threads, gnu_symbol_visibility: 'hidden')

shared_library('shunt-stuck-disk', 'stuck_disk.c',
  objects: shunt_library.extract_all_objects(recursive: false),
  link_args: library_link_arguments + '-Wl,--wrap=secret_read',
  include_directories: source_include, dependencies: threads, gnu_symbol_visibility: 'hidden')

shared_library('shunt-full-set', 'full_set.c',
  objects: shunt_library.extract_all_objects(recursive: false),
  link_args: library_link_arguments + '-Wl,--wrap=sys_call',
  include_directories: source_include, dependencies: threads, gnu_symbol_visibility: 'hidden')

shared_library('shunt-busy-locks', 'busy_locks.c',
  objects: shunt_library.extract_all_objects(recursive: false),
  link_args: library_link_arguments + '-Wl,--wrap=lock_take_within,--wrap=kernel_round_trip',
  include_directories: source_include, dependencies: threads, gnu_symbol_visibility: 'hidden')

shared_library('few-inline-bytes', 'few_inline_bytes.c')
