/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The start of a chain, kept in private memory while the group has no room for its next mbuf. In
 * the group it could itself be what is in the way: of that mbuf, or of another channel's chain.
 */
#ifndef NPUQ_CHANNEL_SWAP_H
#define NPUQ_CHANNEL_SWAP_H

#include <npuq/mbuf.h>

struct npuq_swapped_chain;

/* Copies @chain, which is shorter than the longest, and frees it; or else returns null. */
struct npuq_swapped_chain *npuq_swap_out(struct npuq_group *group, struct npuq_mbuf *chain);

/*
 * Makes the @chain again, and a @next mbuf of @length, or fails with -EAGAIN and makes neither. In
 * an empty group they take only their lengths, rounded up to lines. The caller frees @swapped.
 */
int npuq_swap_in(const struct npuq_swapped_chain *swapped, uint64_t length,
		 struct npuq_mbuf **chain, struct npuq_mbuf **next);

#endif
