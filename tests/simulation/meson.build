executable('simulation',
  'calls.c', 'choice.c', 'end.c', 'explore.c', 'fault.c', 'lane.c', 'main.c', 'moves.c', 'peer.c',
  'program.c', 'schedule.c', 'tcp.c', connection_sources, include_directories: source_include)
