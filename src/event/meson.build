event_sources = files(
  'epoll.c',
  'item.c',
  'one_shot.c',
  'poll.c',
  'queue.c',
  'scratch.c',
  'select.c',
  'set.c',
  'set_contexts.c',
  'set_sleep.c',
)
