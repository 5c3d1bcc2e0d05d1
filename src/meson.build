# What the library and the command share.
common_sources = files(
  'adapter/port.c',
  'adapter/provider.c',
  'config/identity.c',
  'config/rules.c',
  'config/saved_text.c',
  'config/secret.c',
  'config/settings.c',
  'config/settings_complaints.c',
  'config/settings_file.c',
  'config/settings_table.c',
  'config/settings_values.c',
  'config/vouch_place.c',
  'stats/reason.c',
  'stats/record.c',
  'stats/report_line.c',
  'stats/snapshot.c',
  'util/address.c',
  'util/clock.c',
)

runtime_sources = files(
  'runtime/call.c',
  'runtime/counters_file.c',
  'runtime/counters_place.c',
  'runtime/cpu_history.c',
  'runtime/descriptors.c',
  'runtime/fault.c',
  'runtime/fork_lock.c',
  'runtime/imports.c',
  'runtime/library.c',
  'runtime/lock.c',
  'runtime/log.c',
  'runtime/meter.c',
  'runtime/network_meter.c',
  'runtime/open_files.c',
  'runtime/own_fd.c',
  'runtime/real.c',
  'runtime/report_pace.c',
  'runtime/reporter.c',
  'runtime/signals.c',
  'runtime/spin.c',
  'runtime/thread.c',
  'runtime/unix_socket.c',
  'runtime/wake.c',
  'stats/counters.c',
)

service_sources = files('runtime/service.c', 'runtime/worker.c')
memory_sources = files('memory/backlog.c', 'memory/budget.c',
  'memory/heap.c', 'memory/object_pool.c', 'memory/placement.c', 'memory/pool.c')

subdir('connection')
subdir('transport')
subdir('peer')
subdir('socket')
subdir('event')
subdir('process')

core_sources = [common_sources, runtime_sources, service_sources, memory_sources, connection_sources,
  transport_sources, peer_sources, socket_sources, event_sources, process_sources]
