// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <inttypes.h>
#include <sys/random.h>

#include "channel/wire.h"
#include "common/error.h"
#include "core/port.h"

uint64_t npuq_unique_id(void)
{
	uint64_t id = 0;

	/* Early in a boot there may be no randomness yet, and the time must do. */
	if (getrandom(&id, sizeof(id), GRND_NONBLOCK) < 0)
		id = npuq_wall_time();
	return id | 1;
}

int npuq_explain_refusal(const struct npuq_reply *reply, const struct npuq_hello *hello)
{
	switch (reply->kind) {
	case NPUQ_REPLY_BUSY:
		return npuq_fail(-EBUSY, "the receiver has no place for a new sender yet");
	case NPUQ_REPLY_TOO_MANY:
		return npuq_fail(-EUSERS,
				 "the receiver is linked to its limit of %" PRIu64 " senders",
				 reply->value);
	case NPUQ_REPLY_STOPPED:
		return npuq_fail(-ESHUTDOWN, "the receiver is stopped");
	case NPUQ_REPLY_WRONG_TAG:
		return npuq_fail(-ENXIO, "wrong tag: the receiver has no channel with tag %" PRIu32,
				 hello->tag);
	case NPUQ_REPLY_WRONG_RECEIVER:
		return npuq_fail(-ENXIO,
				 "wrong rank: the receiver has rank %" PRIu64
				 ", and the sender expects %" PRIu32,
				 reply->value, hello->receiver_rank);
	case NPUQ_REPLY_WRONG_SENDER:
		return npuq_fail(-ENXIO,
				 "wrong rank: the sender has rank %" PRIu32
				 ", and the receiver expects %" PRIu64,
				 hello->sender_rank, reply->value);
	case NPUQ_REPLY_TOO_LARGE:
		if (!reply->value)
			return npuq_fail(-EMSGSIZE,
					 "message %" PRIu64
					 " is a chain of more mbufs than the receiver's group has",
					 reply->position + 1);
		return npuq_fail(-EMSGSIZE,
				 "message %" PRIu64
				 " can never fit in the receiver's group, whose size is %" PRIu64,
				 reply->position + 1, reply->value);
	case NPUQ_REPLY_CUSTOM_ID:
		return npuq_fail(
			-EPROTO,
			"message %" PRIu64
			" has a custom transaction id, and the receiver's queue was not created to allow those",
			reply->position + 1);
	default:
		return npuq_fail(-EBADMSG,
				 "the receiver sent a reply of kind %" PRIu32 " out of turn",
				 reply->kind);
	}
}
