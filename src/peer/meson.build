peer_sources = files(
  'control.c',
  'listener.c',
  'locality.c',
  'pairing.c',
  'peer.c',
  'reach.c',
  'rendezvous.c',
  'seal.c',
  'search.c',
)
