/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* UCX, on top of a TCP stream. It lives in a library of its own, so that libnpuq needs no UCX. */
#ifndef NPUQ_TRANSPORT_UCX_H
#define NPUQ_TRANSPORT_UCX_H

#include <npuq/base.h>

#include "transport/stream.h"

struct npuq_ucx_plugin {
	/* The NPUQ_VERSION that it was built with. */
	const char *version;
	/* Called once, if nothing else had loaded UCX, which would print on stdout. */
	void (*take_over_log)(npuq_log_fn log);
	/* As npuq_ucx_wrap(); @fd is the socket of @stream. */
	int (*wrap)(int fd, struct npuq_stream **stream);
};

extern const struct npuq_ucx_plugin npuq_ucx_plugin;

/* Fails with -ELIBACC. */
int npuq_ucx_load(void);

/* After npuq_ucx_load(). Replaces @stream with one that owns it, or returns -ENOMEM. */
int npuq_ucx_wrap(struct npuq_stream **stream);

#endif
