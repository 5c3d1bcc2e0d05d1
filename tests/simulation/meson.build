executable('simulation',
  'control.c', 'end.c', 'fault.c', 'host.c', 'main.c', 'program.c', 'run.c', 'schedule.c',
  'tcp.c', 'window.c', '../../src/pool/backlog.c', stream_sources,
  include_directories: source_include)
