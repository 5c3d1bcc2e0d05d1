subdir('unit')
subdir('differential')
subdir('programs')
subdir('scenarios')
