#pragma once

/* What the manual says to do about a reason, without the last full stop. */
const char *cure_for(unsigned reason);
