# This stands alone, so that a fuzzer can link it.
figures_sources = files('counters/figures.c')
math = cc.find_library('m')

cures = custom_target(input: '../../docs/troubleshooting.md', output: 'cures.h', capture: true,
  command: [find_program('report/cures'), '@INPUT@'])

commit = vcs_tag(input: 'commit.h.in', output: 'commit.h',
  command: [files('commit'), meson.project_source_root()])

cli_sources = [cures, commit] + figures_sources + files(
  'command.c',
  'counters/gather.c',
  'counters/period.c',
  'counters/role.c',
  'counters/socket_addresses.c',
  'counters/survey.c',
  'counters/totals.c',
  'doctor/doctor.c',
  'doctor/doctor_choice.c',
  'doctor/doctor_devices.c',
  'doctor/doctor_errors.c',
  'doctor/doctor_memory.c',
  'doctor/doctor_rdma.c',
  'doctor/doctor_secret.c',
  'doctor/doctor_speed.c',
  'doctor/doctor_transfer.c',
  'doctor/dossier.c',
  'doctor/probe.c',
  'doctor/probe_exchange.c',
  'doctor/probe_measure.c',
  'launch/applications.c',
  'launch/child.c',
  'launch/cluster.c',
  'launch/compare.c',
  'launch/estimate.c',
  'launch/preload.c',
  'launch/preload_ignored.c',
  'launch/relay.c',
  'launch/run.c',
  'launch/spark_conf.c',
  'launch/stats_dir.c',
  'launch/supervise.c',
  'launch/tally.c',
  'main.c',
  'output/json.c',
  'output/page.c',
  'output/setting_text.c',
  'output/table.c',
  'output/text.c',
  'ownership.c',
  'report/comparison.c',
  'report/comparison_output.c',
  'report/cure.c',
  'report/forecast.c',
  'report/hosts.c',
  'report/matrix.c',
  'report/network.c',
  'report/report.c',
  'report/report_json.c',
  'report/report_page.c',
  'report/requirement.c',
  'report/statistics.c',
  'report/summary.c',
  'report/verdict.c',
  'setup/config.c',
  'setup/keygen.c',
  'setup/switch.c',
  'stat/host_counters.c',
  'stat/stat.c',
  'stat/stat_json.c',
  'stat/stat_prometheus.c',
  'stat/stat_table.c',
  'timing.c',
  'vouch/authority.c',
  'vouch/clients.c',
  'vouch/request.c',
  'vouch/vouch.c',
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

configure_file(input: 'vouch/shunt-vouch.service.in', output: 'shunt-vouch.service',
  configuration: {'bindir': get_option('prefix') / get_option('bindir')},
  install_dir: 'lib/systemd/system')
install_data('vouch/shunt.sysusers', rename: 'shunt.conf', install_dir: 'lib/sysusers.d')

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
