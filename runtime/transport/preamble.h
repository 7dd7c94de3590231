/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The first bytes on a connection, by which each end can tell what the other speaks. */
#ifndef NPUQ_TRANSPORT_PREAMBLE_H
#define NPUQ_TRANSPORT_PREAMBLE_H

#include <stdint.h>

#define NPUQ_WIRE_MAGIC 0x7175706eU
#define NPUQ_UCX_MAGIC 0x7863756eU
#define NPUQ_WIRE_VERSION 2

/* Every version starts its hello, its replies and its greeting for UCX with this. */
struct npuq_preamble {
	uint32_t magic;
	uint32_t version;
};

/* How the two kinds of TLS record that can come first begin. */
#define NPUQ_TLS_ALERT 21
#define NPUQ_TLS_HANDSHAKE 22

#endif
