event_sources = files(
  'epoll.c',
  'item.c',
  'one_shot.c',
  'poll.c',
  'poller.c',
  'queue.c',
  'select.c',
  'set.c',
  'set_contexts.c',
)
