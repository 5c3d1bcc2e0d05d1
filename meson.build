project('shunt', 'c',
  version: '0.3.0',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'optimization=2', 'debug=true'])

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', '-DSHUNT_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla', language: 'c')

public_include = include_directories('include')
source_include = include_directories('include', 'src')
threads = dependency('threads')
dl = dependency('dl')

# Only their headers are needed: the libraries are opened when a program first needs them.
debian_packages = {
  'infiniband/verbs.h': 'libibverbs-dev',
  'rdma/rdma_cma.h': 'librdmacm-dev',
  'numa.h': 'libnuma-dev',
  'sodium.h': 'libsodium-dev',
  'uthash.h': 'uthash-dev',
}
missing_packages = []
foreach header, package : debian_packages
  if not cc.has_header(header)
    missing_packages += package
  endif
endforeach
if missing_packages.length() > 0
  error('Headers are missing. On Debian: apt-get install ' + ' '.join(missing_packages))
endif

subdir('src')
subdir('src/cli')
subdir('preload')

shunt_library = shared_library('shunt', preload_sources, core_sources, c_args: library_arguments,
  link_args: library_link_arguments, include_directories: source_include,
  dependencies: [threads, dl], gnu_symbol_visibility: 'hidden', install: true)

executable('shunt', cli_sources, common_sources, c_args: cli_arguments,
  include_directories: source_include, dependencies: [math, dl, threads], install: true)

install_headers('include/shunt.h')
import('pkgconfig').generate(name: 'shunt',
  description: 'Asks Shunt which path a socket is on (a header, with nothing to link)',
  variables: {'preload': '${libdir}/libshunt.so'})

cmocka = dependency('cmocka', required: get_option('tests'))
if cmocka.found()
  subdir('tests')
endif
if get_option('bench')
  subdir('bench')
endif
