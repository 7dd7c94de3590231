/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef NPUQ_TRANSPORT_UCX_DEVICES_H
#define NPUQ_TRANSPORT_UCX_DEVICES_H

#include <stdbool.h>

#define NPUQ_DEVICES_SIZE 512

/* Lists, for UCX, the interface that has @socket's own address, and the RDMA ports behind it. */
bool npuq_devices_of(int socket, char devices[NPUQ_DEVICES_SIZE]);

#endif
