/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What a link carries. Documentation/channel-protocol.md describes it. */
#ifndef NPUQ_CHANNEL_WIRE_H
#define NPUQ_CHANNEL_WIRE_H

#include <stdint.h>

#include <npuq/channel.h>

#include "transport/preamble.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "heads travel as they lie in memory");

enum npuq_hello_flags {
	NPUQ_HELLO_DROPS = 1 << 0,
};

struct npuq_hello {
	struct npuq_preamble preamble;
	uint32_t sender_rank;
	uint32_t receiver_rank;
	uint32_t tag;
	uint32_t depth;
	uint32_t silence_ms;
	uint32_t flags;
	uint64_t origin;
	uint64_t consumed;
	char name[NPUQ_SENDER_NAME_SIZE];
};

enum npuq_reply_kind {
	NPUQ_REPLY_WELCOME = 1,
	NPUQ_REPLY_ACK,
	NPUQ_REPLY_BUSY,
	NPUQ_REPLY_STOPPED,
	NPUQ_REPLY_WRONG_VERSION,
	NPUQ_REPLY_WRONG_TAG,
	NPUQ_REPLY_WRONG_RECEIVER,
	NPUQ_REPLY_WRONG_SENDER,
	NPUQ_REPLY_TOO_LARGE,
	NPUQ_REPLY_CUSTOM_ID,
	NPUQ_REPLY_TOO_MANY,
};

struct npuq_reply {
	struct npuq_preamble preamble;
	uint32_t kind;
	uint32_t window;
	uint32_t silence_ms;
	uint32_t reserved;
	uint64_t position;
	uint64_t value;
};

/* A frame starts with 64 bits: these flags, below the length of its body. Zeros are a heartbeat. */
enum npuq_frame_flags {
	NPUQ_FRAME_MBUF = 1 << 0,
	NPUQ_FRAME_MORE = 1 << 1,
	NPUQ_FRAME_ID = 1 << 2,
	NPUQ_FRAME_HEAD = 1 << 3,
	NPUQ_FRAME_SKIP = 1 << 4, /* alone, below a count of messages that were dropped */
};

#define NPUQ_FRAME_FLAG_BITS 8
#define NPUQ_HEAD_WORDS (sizeof(struct npuq_head) / sizeof(uint64_t))
#define NPUQ_MAX_FRAME_START (sizeof(uint64_t) + sizeof(uint32_t) + sizeof(struct npuq_head))

/* For an origin or a pairing: a number that is never 0, and in practice never comes twice. */
uint64_t npuq_unique_id(void);

/* Sets the sentence for a reply that turns @hello down, and returns its error. */
int npuq_explain_refusal(const struct npuq_reply *reply, const struct npuq_hello *hello);

#endif
