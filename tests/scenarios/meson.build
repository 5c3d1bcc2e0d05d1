scenario_support = static_library('scenario-support', 'support.c', 'pattern.c', 'flow.c',
  include_directories: public_include)

foreach name : ['any_thread', 'churn', 'crowd', 'duplex', 'endpoint']
  executable(name, name + '.c',
    include_directories: public_include, link_with: scenario_support, dependencies: threads)
endforeach

liburing = dependency('liburing', required: get_option('tests'))
if liburing.found()
  shared_module('plugin', 'plugin.c')
  executable('habits', 'habits.c', include_directories: public_include, link_with: scenario_support,
    dependencies: [liburing, threads], build_rpath: '$ORIGIN')
endif

shared_library('faulty_provider', 'faulty_provider.c', gnu_symbol_visibility: 'default')

shared_library('impostor', 'impostor.c', objects: shunt_library.extract_all_objects(recursive: false),
  c_args: library_arguments, include_directories: source_include, dependencies: [threads, dl],
  link_args: [library_link_arguments, '-Wl,--wrap=kernel_tuple,--wrap=credentials_demand,--wrap=keys_get'],
  gnu_symbol_visibility: 'hidden')
