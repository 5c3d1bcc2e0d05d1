/* One line a message, to stderr or SHUNT_LOG_FILE. Any thread may log, under any lock. */
#pragma once

#include "base/settings.h"

__attribute__((format(printf, 2, 3))) void log_write(enum log_level level, const char *format, ...);

#define log_at(level, ...) (settings.log >= (level) ? log_write(level, __VA_ARGS__) : (void)0)
#define log_error(...) log_at(LOG_LEVEL_ERROR, __VA_ARGS__)
#define log_warn(...) log_at(LOG_LEVEL_WARN, __VA_ARGS__)
#define log_info(...) log_at(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_debug(...) log_at(LOG_LEVEL_DEBUG, __VA_ARGS__)
