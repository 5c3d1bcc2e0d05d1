process_sources = files('dormant.c', 'exit.c', 'files.c', 'filter.c', 'give_way.c', 'inherit.c',
  'last_thread.c', 'lifecycle.c', 'lockdown.c', 'program.c', 'rings.c')
