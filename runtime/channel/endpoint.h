/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What a set of channels shares. */
#ifndef NPUQ_CHANNEL_ENDPOINT_H
#define NPUQ_CHANNEL_ENDPOINT_H

#include <npuq/channel.h>

#include "common/error.h"
#include "queue/group.h"
#include "transport/tcp.h"
#include "transport/tls.h"

#define NPUQ_MIN_SILENCE_NS (10 * NPUQ_MS)

/* An allocation that waits for the channels to free memory. */
struct npuq_pending_alloc {
	size_t size;
	struct npuq_mbuf **out;
	int result;
};

struct npuq_endpoint {
	struct npuq_group *group;
	struct npuq_loop loop;
	uint64_t polled_at;
	struct npuq_tcp tcp;
	/* Null in plaintext. */
	struct npuq_tls *tls;
	uint32_t rank;
	uint64_t silence_ns;
	uint64_t slow_ns;
	LIST_HEAD(, npuq_channel) channels;
	LIST_HEAD(, npuq_listener) listeners;
	/* How many of the channels get their data through the loop's descriptors. */
	unsigned int tcp_channels;
	struct npuq_exported_watch memory_watch;
	/* Of that watch, which also brings the back end's news. */
	struct npuq_readiness news;
	struct npuq_pending_alloc *alloc;
	/* The program polls the loop's epoll, which must then be readable while there is work. */
	bool exported;
	struct npuq_endpoint_stats stats;
};

/* Lasts for one call, which may wait many times. */
struct npuq_time_limit {
	int64_t timeout_ns;
	/* It waits for a sender to pass on what it has, which a removed group does not prevent. */
	bool outlasts_removal;
	uint64_t start;
	unsigned int tries;
};

/* Gives each channel one chance to work. Returns whether any did. */
bool npuq_endpoint_turn(struct npuq_endpoint *endpoint, enum npuq_turn kind);

/* Takes turns until one does work, or fails as npuq_wait() does. */
int npuq_endpoint_wait(struct npuq_endpoint *endpoint, struct npuq_time_limit *limit);

/* wake.c. These watches are apart from the program's, so that only a sleep pays for arming them. */
int npuq_endpoint_watch(struct npuq_endpoint *endpoint, struct npuq_exported_watch *watch,
			uint32_t event);
void npuq_endpoint_unwatch(struct npuq_endpoint *endpoint, struct npuq_exported_watch *watch);
/* Has @watch's event end the coming sleep. The caller must then look once more. */
void npuq_endpoint_arm(struct npuq_endpoint *endpoint, struct npuq_exported_watch *watch);
/* Lets the back end see to what it woke us for, even if no channel is waiting for the group. */
void npuq_endpoint_take_news(struct npuq_endpoint *endpoint);
/* There may be work: makes the descriptor readable, if the program polls it. */
void npuq_endpoint_wake(struct npuq_endpoint *endpoint);

#endif
