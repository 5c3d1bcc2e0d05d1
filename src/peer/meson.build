peer_sources = files(
  'control.c',
  'history.c',
  'listener.c',
  'locality.c',
  'pairing.c',
  'peer.c',
  'reach.c',
  'redial.c',
  'rendezvous.c',
  'seal.c',
  'search.c',
)
