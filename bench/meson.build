measure_include = include_directories('programs')
measure = static_library('measure', 'programs/measure.c')

bench_programs = [shared_library('empty', 'programs/empty.c')]
foreach name : ['calls', 'file_ways', 'launch', 'ring', 'shuffle']
  bench_programs += executable(name, 'programs' / name + '.c', link_with: measure,
    dependencies: threads)
endforeach
bench_programs += executable('traffic',
  'programs/traffic/fleeting.c',
  'programs/traffic/main.c',
  'programs/traffic/packets.c',
  'programs/traffic/series.c',
  'programs/traffic/server.c',
  'programs/traffic/snapshot.c',
  'programs/traffic/sockets.c',
  'programs/traffic/steady.c',
  include_directories: [measure_include, source_include],
  link_with: measure,
  dependencies: threads)

alias_target('bench-programs', bench_programs)
