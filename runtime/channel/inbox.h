/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Reading frames from a link's inbox. */
#ifndef NPUQ_CHANNEL_INBOX_H
#define NPUQ_CHANNEL_INBOX_H

#include "channel/link.h"

static inline bool npuq_is_mbuf_frame(uint8_t flags)
{
	flags &= ~NPUQ_FRAME_MORE;
	return flags == NPUQ_FRAME_MBUF || flags == (NPUQ_FRAME_MBUF | NPUQ_FRAME_ID) ||
	       flags == (NPUQ_FRAME_MBUF | NPUQ_FRAME_HEAD);
}

/* Whether the inbox has all that comes before the body, and @more bytes. */
static __always_inline bool npuq_has_frame(const struct npuq_link *link, uint64_t word,
					   uint64_t more)
{
	size_t size = sizeof(word), buffered = npuq_link_buffered(link);
	uint32_t mask;

	if (word & NPUQ_FRAME_ID)
		size += sizeof(uint64_t);
	if (word & NPUQ_FRAME_HEAD) {
		if (buffered < size + sizeof(mask))
			return false;
		memcpy(&mask, link->inbox + link->start + size, sizeof(mask));
		size += sizeof(mask) + __builtin_popcount(mask) * sizeof(uint64_t);
	}
	return buffered >= size + more;
}

static inline void npuq_read_head(struct npuq_link *link, struct npuq_head *head)
{
	uint32_t mask;

	npuq_link_read(link, &mask, sizeof(mask));
	for (; mask; mask &= mask - 1)
		npuq_link_read(link, (uint8_t *)head + __builtin_ctz(mask) * sizeof(uint64_t),
			       sizeof(uint64_t));
	/* These mean something only in the group where they were set. */
	head->call = head->call_number = head->failure = 0;
}

/* Reads a frame up to its body, and returns its id. @head is zeros, or null if it has none. */
static __always_inline uint64_t npuq_read_frame_start(struct npuq_link *link, uint8_t flags,
						      uint64_t last_id, struct npuq_head *head)
{
	uint64_t id = last_id + 1;

	link->start += sizeof(uint64_t);
	if (flags & NPUQ_FRAME_ID)
		npuq_link_read(link, &id, sizeof(id));
	if (!head)
		return id;
	head->transaction_id = flags & NPUQ_FRAME_HEAD ? 0 : id;
	if (flags & NPUQ_FRAME_HEAD)
		npuq_read_head(link, head);
	return head->transaction_id;
}

#endif
