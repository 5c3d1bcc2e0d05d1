/*
 * Hears of RDMA devices that come and go. Some drivers, such as Soft-RoCE's, send no event to those
 * who have a device open, and yet wait for them to close it.
 */
#pragma once

#include "runtime/worker.h"

/* On the worker thread. From now on, `job` is submitted at each such change. */
enum reason hotplug_watch(struct job *job);
