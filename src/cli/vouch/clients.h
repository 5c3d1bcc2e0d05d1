/* The processes that have called `shunt vouch`, and what each user may make it spend. */
#pragma once

/* Serves whoever connects, for ever. */
__attribute__((noreturn)) void clients_serve(int listener);
