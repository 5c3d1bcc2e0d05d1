# These stand alone, so that tests and fuzzers can link them.
figures_sources = files('figures.c')
statistics_sources = files('compare/statistics.c')
math = cc.find_library('m')

cures = custom_target(input: '../../docs/troubleshooting.md', output: 'cures.h', capture: true,
  command: [find_program('cures'), '@INPUT@'])

commit = vcs_tag(input: 'commit.h.in', output: 'commit.h',
  command: [files('commit'), meson.project_source_root()])

cli_sources = [cures, commit] + figures_sources + statistics_sources + files(
  'child.c',
  'cluster.c',
  'command.c',
  'compare/compare.c',
  'compare/compare_report.c',
  'config.c',
  'cure.c',
  'doctor/doctor.c',
  'doctor/doctor_choice.c',
  'doctor/doctor_devices.c',
  'doctor/doctor_errors.c',
  'doctor/doctor_memory.c',
  'doctor/doctor_rdma.c',
  'doctor/doctor_speed.c',
  'doctor/doctor_transfer.c',
  'doctor/dossier.c',
  'doctor/probe.c',
  'doctor/probe_exchange.c',
  'doctor/probe_measure.c',
  'estimate.c',
  'forecast.c',
  'json.c',
  'keygen.c',
  'main.c',
  'ownership.c',
  'preload.c',
  'preload_ignored.c',
  'report/gather.c',
  'report/hosts.c',
  'report/report.c',
  'report/report_html.c',
  'report/report_json.c',
  'report/report_text.c',
  'report/summary.c',
  'report/verdict.c',
  'requirement.c',
  'role.c',
  'run.c',
  'setting_text.c',
  'socket_addresses.c',
  'spark_conf.c',
  'stat/stat.c',
  'stat/stat_json.c',
  'stat/stat_prometheus.c',
  'stat/stat_table.c',
  'stats_dir.c',
  'supervise.c',
  'survey.c',
  'switch.c',
  'table.c',
  'tally.c',
  'text.c',
  'timing.c',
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
  'shunt-settings.7': ['settings.md', 'the settings that control Shunt'],
  'shunt-troubleshooting.7': ['troubleshooting.md', 'why a connection stayed on TCP'],
}
lowdown = find_program('lowdown', required: false)
if lowdown.found()
  foreach name, page : man_pages
    custom_target(name, input: '../../docs' / page[0], output: name, capture: true,
      command: [find_program('man-page'), lowdown, '@INPUT@', name.split('.'),
        meson.project_version(), page[1]],
      install: true, install_dir: get_option('mandir') / 'man' + name.split('.')[1])
  endforeach
else
  warning('There will be no man pages. On Debian: apt-get install lowdown')
endif
