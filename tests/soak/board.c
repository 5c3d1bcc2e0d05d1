#include "board.h"

#include <stdarg.h>

struct board *board;

void board_note_failure(const char *format, ...)
{
    va_list arguments;

    if (atomic_flag_test_and_set(&board->is_failing))
        return;
    va_start(arguments, format);
    vsnprintf(board->failure, sizeof board->failure, format, arguments);
    va_end(arguments);
    board->has_failed = true;
}
