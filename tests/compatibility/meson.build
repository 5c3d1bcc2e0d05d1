# The library's own objects, linked so that next_release.c can add to what they say.
foreach name, type : {'shunt-next': 'FRAME_OPTIONAL | 100', 'shunt-next-mandatory': '100'}
  shared_library(name, 'next_release.c', c_args: '-DNEW_FRAME=(@0@)'.format(type),
    objects: shunt_library.extract_all_objects(recursive: false),
    link_args: library_link_arguments + ['-Wl,--wrap=control_start', '-Wl,--wrap=control_send'],
    include_directories: source_include, dependencies: threads, gnu_symbol_visibility: 'hidden')
endforeach

# The tests build it again with the first release's header.
executable('query', 'query.c', include_directories: public_include)
