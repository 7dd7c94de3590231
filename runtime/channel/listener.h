/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A port, and the connections to it that have not yet said which channel they are for. */
#ifndef NPUQ_CHANNEL_LISTENER_H
#define NPUQ_CHANNEL_LISTENER_H

#include "channel/channel.h"

struct npuq_listener {
	struct npuq_endpoint *endpoint;
	LIST_ENTRY(npuq_listener) entry;
	struct npuq_address address;
	unsigned int users;
	int fd;
	struct npuq_readiness ready;
	uint64_t paused_until;
	uint64_t quiet_until;
	/* Oldest first. */
	TAILQ_HEAD(, npuq_link) handshakes;
	unsigned int handshake_count;
};

/* Finds or makes the listener for @channel's address, and puts the port in that address. */
int npuq_listener_get(struct npuq_channel *channel, struct npuq_listener **out);
void npuq_listener_put(struct npuq_listener *listener);
void npuq_listener_step(struct npuq_listener *listener);

#endif
