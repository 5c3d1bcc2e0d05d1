/*
 * liburing makes its own system calls. If Shunt exported its names, they would hide the copy that
 * a plug-in brings. So it stands in front of liburing only in what was loaded with the program.
 */
#pragma once

void liburing_redirect(void);
