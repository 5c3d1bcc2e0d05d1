/* Everything that a file of cases uses. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "rig/actions.h"
#include "rig/case.h"
#include "rig/connection.h"
#include "rig/families.h"
#include "rig/kernel.h"
#include "rig/leaks.h"
#include "rig/pattern.h"
#include "rig/run.h"
#include "rig/sets.h"
#include "rig/task.h"

/* For CASE_FOR_EACH */
struct named_action {
    const char *name;
    action *act;
};

struct named_value {
    const char *name;
    int value;
};
