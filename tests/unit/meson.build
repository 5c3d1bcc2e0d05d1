# Each line builds test_NAME.c with the common sources and the others that it lists.
unit_tests = {
  'rules': [],
  'secret': [],
  'settings': [],
}

unit_common = static_library('unit_common', common_sources, include_directories: source_include)

foreach name, sources : unit_tests
  test(name,
    executable('test_' + name, 'test_' + name + '.c', sources, link_with: unit_common,
      include_directories: source_include, dependencies: [cmocka, threads]),
    suite: 'unit')
endforeach
