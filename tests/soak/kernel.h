/* Asks the kernel how much really went over TCP, in a way that Shunt does not see. */
#pragma once

#include <stdint.h>

void kernel_prepare(void);
uint64_t kernel_bytes_received(int fd);
