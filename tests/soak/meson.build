soak_sources = files(
  'board.c',
  'calls.c',
  'children.c',
  'describe.c',
  'end.c',
  'extras.c',
  'ingredient.c',
  'judge.c',
  'kernel.c',
  'main.c',
  'options.c',
  'pattern.c',
  'plan.c',
  'player.c',
  'report.c',
  'run.c',
  'script.c',
  'support.c',
  'transfer.c',
  'waiter.c',
)

executable('soak', soak_sources, dependencies: [threads, dl, cc.find_library('rt')])
shared_module('lose_wakeups', 'lose_wakeups.c')
