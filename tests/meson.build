subdir('unit')
subdir('differential')
subdir('faults')
subdir('programs')
subdir('scenarios')
subdir('simulation')
if get_option('fuzzers')
  subdir('fuzz')
endif
