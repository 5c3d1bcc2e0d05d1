process_sources = files('departure.c', 'files.c', 'lifecycle.c', 'open_files.c')
