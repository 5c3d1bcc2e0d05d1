/* The one file that a bug report needs: the host, the settings, the findings and Shunt's log. */
#pragma once

/* NULL makes a new file in the temporary directory. Exits if it cannot be written. */
void dossier_open(const char *path);

/* The rest do nothing unless one is open. */
__attribute__((format(printf, 1, 2))) void dossier_add(const char *format, ...);

/* In a child that is about to run under Shunt: its log goes there, unless the user has set one. */
void dossier_take_log(void);

/* Adds the settings and the adapters, and returns the file's path; or NULL. */
const char *dossier_close(void);
