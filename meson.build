project('shunt', 'c',
  version: '0.1.0',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'optimization=2', 'debug=true'])

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', '-DSHUNT_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla', language: 'c')

public_include = include_directories('include')
source_include = include_directories('include', 'src')
threads = dependency('threads')

subdir('src')

cmocka = dependency('cmocka', required: get_option('tests'))
if cmocka.found()
  subdir('tests')
endif
if get_option('bench')
  subdir('bench')
endif
