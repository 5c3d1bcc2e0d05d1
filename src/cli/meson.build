# The parser of counter files stands alone, so that tests and fuzzers can link it.
snapshot_sources = files('snapshot.c')
statistics_sources = files('statistics.c')
math = cc.find_library('m')

cli_sources = snapshot_sources + statistics_sources + files(
  'child.c',
  'command.c',
  'compare.c',
  'compare_report.c',
  'config.c',
  'doctor.c',
  'doctor_rdma.c',
  'doctor_transfer.c',
  'drop_box.c',
  'json.c',
  'keygen.c',
  'main.c',
  'preload.c',
  'preload_ignored.c',
  'probe.c',
  'probe_exchange.c',
  'run.c',
  'setting_text.c',
  'socket_addresses.c',
  'spark_conf.c',
  'stat.c',
  'stat_json.c',
  'stat_prometheus.c',
  'stat_table.c',
  'survey.c',
  'table.c',
  'tally.c',
  'text.c',
  'totals.c',
)

# The command finds the library from its own location, so an installed tree can be moved.
libdir_from_bindir = get_option('libdir')
foreach step : get_option('bindir').split('/')
  libdir_from_bindir = '..' / libdir_from_bindir
endforeach
cli_arguments = [
  '-DLIBDIR="@0@"'.format(get_option('prefix') / get_option('libdir')),
  '-DLIBDIR_FROM_BINDIR="@0@"'.format(libdir_from_bindir),
]

install_data('completion.bash', rename: 'shunt',
  install_dir: get_option('datadir') / 'bash-completion/completions')

man_pages = {
  'shunt.1': ['command.md', 'run and observe programs on RDMA or shared memory'],
  'shunt-settings.7': ['settings.md', 'the environment variables that control Shunt'],
  'shunt-troubleshooting.7': ['troubleshooting.md', 'why a connection stayed on TCP'],
}
manual = find_program('manual.py')
foreach name, page : man_pages
  custom_target(name, input: '../../docs' / page[0], output: name,
    command: [manual, '@INPUT@', '@OUTPUT@', meson.project_version(), page[1]],
    install: true, install_dir: get_option('mandir') / 'man' + name.split('.')[1])
endforeach
