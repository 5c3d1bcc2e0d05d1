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
