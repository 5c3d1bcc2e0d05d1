connection_sources = files(
  'close.c',
  'discovery.c',
  'hand_back.c',
  'peer_loss.c',
  'poll.c',
  'receive.c',
  'reset.c',
  'send.c',
  'shutdown.c',
  'step.c',
  'upgrade.c',
)
