/* A process of a generated program. */
#pragma once

/* Runs `play PROCESS`, `heir ...` or `idle US`. Returns the exit status, or -1 for other words. */
int player_main(int count, char **words);
