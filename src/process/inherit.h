/*
 * The connections that a new program inherits, by exec or by a spawn. One that runs Shunt asks
 * their owner for each as it first uses it. For any other they are handed back beforehand.
 * A vfork child may call all of this.
 */
#pragma once

#include "process/program.h"

void inherit_before_exec(const struct program *program);
void inherit_before_spawn(const struct program *program);

/* At load, in a program whose parent took it to run Shunt, but which will not ask later. */
void inherit_hand_back_all(void);
