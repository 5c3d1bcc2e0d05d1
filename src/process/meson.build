process_sources = files('dormant.c', 'exit.c', 'files.c', 'filter.c', 'release.c', 'inherit.c',
  'last_thread.c', 'lifecycle.c', 'lockdown.c', 'program.c', 'rings.c')
