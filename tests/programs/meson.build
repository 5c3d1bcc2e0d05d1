javac = find_program('javac', required: false)
if javac.found()
  custom_target('NioEcho', input: 'NioEcho.java', output: 'NioEcho.class',
    command: [javac, '-Xlint:all', '-Werror', '-d', '@OUTDIR@', '@INPUT@'], build_by_default: true)
endif
