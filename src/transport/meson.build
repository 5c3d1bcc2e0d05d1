transport_sources = files(
  'channel.c',
  'link.c',
  'rdma/verbs.c',
  'route.c',
  'shm/channel.c',
  'shm/link.c',
  'shm/memory.c',
)
