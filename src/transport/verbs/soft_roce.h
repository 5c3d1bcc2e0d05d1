/* Two habits of Soft-RoCE's provider that would get in the way of fork and setuid. */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

/*
 * It maps its queues from the device's file. A forked child that kept those mappings would keep
 * the parent's queue pairs after its death, and the kernel from removing the device.
 *
 * On the worker thread, once the device's descriptor is Shunt's own.
 */
void soft_roce_hide_queues_from_children(const struct ibv_context *context);

/*
 * It queues a send and then tells the kernel by a write(). The kernel takes that only from threads
 * that share the very credentials with which the device was opened. After setuid each thread has
 * its own, so opening the device again would not help. The same command is open to all of them as
 * an ioctl, which is how libibverbs gives every other.
 *
 * Any thread, after ibv_post_send has failed. True if that was the cause, and all is now sent.
 */
bool soft_roce_finish_post(struct ibv_qp *qp, int error, const struct ibv_send_wr *refused);
