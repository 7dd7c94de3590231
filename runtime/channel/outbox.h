/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Framing one send: small things are copied to a stage, and large bodies go between its pieces. */
#ifndef NPUQ_CHANNEL_OUTBOX_H
#define NPUQ_CHANNEL_OUTBOX_H

#include "channel/wire.h"
#include "transport/stream.h"

#define NPUQ_STAGE_SIZE (60 << 10)
/* A larger body is sent from where it lies. */
#define NPUQ_LARGEST_STAGED 4096

struct npuq_frame {
	void *body;
	uint64_t length;
	uint64_t id;
	/* Null if it is zeros but for the id. */
	const struct npuq_head *head;
	bool more;
};

struct npuq_outbox {
	uint8_t *piece_start;
	uint8_t *end;
	unsigned int piece_count;
	size_t direct_bytes;
	/* Of the last frame on this link. */
	uint64_t last_id;
	struct iovec pieces[NPUQ_MAX_PIECES];
	uint8_t stage[NPUQ_STAGE_SIZE];
};

static inline void npuq_outbox_clear(struct npuq_outbox *outbox)
{
	outbox->piece_start = outbox->end = outbox->stage;
	outbox->piece_count = 0;
	outbox->direct_bytes = 0;
}

static inline size_t npuq_outbox_size(const struct npuq_outbox *outbox)
{
	return outbox->end - outbox->stage + outbox->direct_bytes;
}

/* For a skip and any frame. */
static inline bool npuq_outbox_has_space(const struct npuq_outbox *outbox)
{
	return outbox->end + sizeof(uint64_t) + NPUQ_MAX_FRAME_START + NPUQ_LARGEST_STAGED <=
		       outbox->stage + NPUQ_STAGE_SIZE &&
	       outbox->piece_count + 2 <= NPUQ_MAX_PIECES;
}

static __always_inline void npuq_outbox_put(struct npuq_outbox *outbox, const void *data,
					    size_t size)
{
	uint8_t *to = outbox->end;

	outbox->end += size;
	memcpy(to, data, size);
}

static __always_inline void npuq_outbox_put_word(struct npuq_outbox *outbox, uint64_t word)
{
	npuq_outbox_put(outbox, &word, sizeof(word));
}

/* A bit for each word that is not zero, then those words. */
static inline void npuq_outbox_put_head(struct npuq_outbox *outbox, const struct npuq_head *head)
{
	uint64_t words[NPUQ_HEAD_WORDS];
	uint8_t *mask_place = outbox->end;
	uint32_t mask = 0;

	memcpy(words, head, sizeof(words));
	outbox->end += sizeof(mask);
	for (unsigned int i = 0; i < NPUQ_HEAD_WORDS; i++) {
		if (words[i]) {
			mask |= 1U << i;
			npuq_outbox_put_word(outbox, words[i]);
		}
	}
	memcpy(mask_place, &mask, sizeof(mask));
}

static inline void npuq_outbox_end_piece(struct npuq_outbox *outbox)
{
	if (outbox->end > outbox->piece_start)
		outbox->pieces[outbox->piece_count++] =
			(struct iovec){ outbox->piece_start, outbox->end - outbox->piece_start };
	outbox->piece_start = outbox->end;
}

static __always_inline void npuq_outbox_put_frame(struct npuq_outbox *outbox,
						  struct npuq_frame frame)
{
	uint64_t word = frame.length << NPUQ_FRAME_FLAG_BITS | NPUQ_FRAME_MBUF;

	if (frame.more)
		word |= NPUQ_FRAME_MORE;
	if (frame.head)
		word |= NPUQ_FRAME_HEAD;
	else if (frame.id != outbox->last_id + 1)
		word |= NPUQ_FRAME_ID;
	outbox->last_id = frame.id;

	npuq_outbox_put_word(outbox, word);
	if (frame.head)
		npuq_outbox_put_head(outbox, frame.head);
	else if (word & NPUQ_FRAME_ID)
		npuq_outbox_put_word(outbox, frame.id);
	if (frame.length <= NPUQ_LARGEST_STAGED) {
		npuq_outbox_put(outbox, frame.body, frame.length);
	} else {
		npuq_outbox_end_piece(outbox);
		outbox->pieces[outbox->piece_count++] = (struct iovec){ frame.body, frame.length };
		outbox->direct_bytes += frame.length;
	}
}

#endif
