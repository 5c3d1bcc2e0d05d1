fuzzers = {
  'counters': figures_sources,
  'doctor': files('../../src/cli/doctor/probe_exchange.c'),
  'greeting': [],
  'neighbour': [preload_sources, core_sources],
  'notes': [],
  'report_line': [],
  'secret_file': [],
  'settings': [],
  'vouch': files('../../src/cli/vouch/request.c'),
}

fuzzer_programs = []
foreach name, sources : fuzzers
  fuzzer_programs += executable(name, name + '.c', sources, c_args: library_arguments,
    link_with: name == 'neighbour' ? [] : unit_parts,
    link_args: ['-fsanitize=fuzzer', name == 'neighbour' ? '-Wl,--wrap=control_send' : []],
    include_directories: source_include, dependencies: [math, threads])
endforeach
alias_target('fuzzers', fuzzer_programs)
