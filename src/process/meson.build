process_sources = files('exit.c', 'files.c', 'lifecycle.c', 'open_files.c')
