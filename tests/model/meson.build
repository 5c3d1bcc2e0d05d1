# Sanitized programs load the plain build of this, as they would load the real library.
here = meson.current_source_dir()

shared_library('ibverbs',
  'library/completion_queue.c',
  'library/device.c',
  'library/events.c',
  'library/memory.c',
  'library/profile.c',
  'library/queue_pair.c',
  'library/receive_queue.c',
  'library/session.c',
  soversion: 1, dependencies: threads, link_depends: 'library/libibverbs.map',
  link_args: ['-Wl,-Bsymbolic', '-Wl,--version-script=' + here / 'library/libibverbs.map'])

executable('fabric',
  'fabric/arena.c',
  'fabric/console.c',
  'fabric/engine.c',
  'fabric/events.c',
  'fabric/main.c',
  'fabric/objects.c',
  'fabric/path.c',
  'fabric/session.c',
  'fabric/transfer.c',
  'fabric/verbs.c')

# Linked with the real library, so that one program runs on the model and on a device.
executable('verbs-probe',
  'probe/connecting.c',
  'probe/crowds.c',
  'probe/main.c',
  'probe/misuses.c',
  'probe/sharing.c',
  'probe/uses.c',
  'probe/windows.c',
  dependencies: [cc.find_library('ibverbs'), threads])
