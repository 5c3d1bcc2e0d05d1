# What the library and the command share.
common_sources = files(
  'base/address.c',
  'base/reason.c',
  'base/rules.c',
  'base/secret.c',
  'base/settings.c',
  'base/settings_table.c',
  'base/settings_values.c',
)

base_sources = files(
  'base/counters.c',
  'base/descriptors.c',
  'base/heap.c',
  'base/imports.c',
  'base/library.c',
  'base/lock.c',
  'base/log.c',
  'base/own_fd.c',
  'base/real.c',
  'base/spin.c',
  'base/thread.c',
)

service_sources = files('base/service.c')
pool_sources = files('pool/backlog.c', 'pool/placement.c', 'pool/pool.c')
stream_sources = files('stream/hand_back.c', 'stream/stream.c')

subdir('transport')
subdir('peer')
subdir('socket')
subdir('event')
subdir('process')

core_sources = [common_sources, base_sources, service_sources, pool_sources, stream_sources,
  transport_sources, peer_sources, socket_sources, event_sources, process_sources]
