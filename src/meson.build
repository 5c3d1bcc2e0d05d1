# What the library and the command share.
common_sources = files(
  'base/address.c',
  'base/reason.c',
)
