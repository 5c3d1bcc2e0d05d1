unit_tests = ['call', 'context', 'control', 'counters_file', 'fork_lock', 'link_memory', 'own_fd',
  'pause', 'payoff', 'pool', 'queue_pair', 'route', 'rules', 'seal', 'search', 'secret', 'settings']

# The library's parts, with a service thread that the tests and the fuzzers step by hand.
unit_parts = static_library('unit-parts', 'manual_service.c', common_sources, runtime_sources,
  memory_sources, connection_sources, transport_sources, peer_sources,
  include_directories: source_include)

foreach name : unit_tests
  test(name,
    executable('test_' + name, 'test_' + name + '.c', link_with: unit_parts,
      include_directories: source_include, dependencies: [cmocka, threads]),
    suite: 'unit')
endforeach
