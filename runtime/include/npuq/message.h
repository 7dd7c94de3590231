/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Named tensors and their metadata in one mbuf. Errors and threads are as in <npuq/mbuf.h>. */
#ifndef NPUQ_MESSAGE_H
#define NPUQ_MESSAGE_H

#include <npuq/mbuf.h>
#include <npuq/tensor.h>

#define NPUQ_MESSAGE_MAX_TENSORS 1024
/* In bytes, without a terminator. */
#define NPUQ_MESSAGE_MAX_NAME 255
#define NPUQ_MESSAGE_MAX_META (1 << 20)

struct npuq_message_tensor {
	/* UTF-8 without control characters, and not "__meta__". A lone tensor's may be "", or null. */
	const char *name;
	struct npuq_tensor_desc desc;
	/* In the mbuf, aligned to 64, and valid as long as the mbuf's data is. */
	void *data;
	size_t size;
};

/*
 * Gives an mbuf with room for @count tensors, of which the caller has set the names and
 * descriptions. It sets their data and size; the bytes are the caller's to write. @meta is a JSON
 * object, or null. One tensor with neither name nor metadata makes the same mbuf as
 * npuq_flow_set_tensor() does.
 *
 * Waits and fails as npuq_mbuf_alloc(). -EINVAL for a bad or repeated name, a type without a
 * width, a bad shape or bad JSON; -E2BIG past a limit. The mbuf's length must not be changed.
 */
NPUQ_API int npuq_message_alloc(struct npuq_group *group, struct npuq_message_tensor *tensors,
				unsigned int count, const char *meta, int64_t timeout_ns,
				struct npuq_mbuf **out);

/* What an mbuf holds. All but the tensors' bytes is a private copy, which has been checked. */
struct npuq_message {
	/* In the sender's order. No name is null. */
	const struct npuq_message_tensor *tensors;
	unsigned int count;
	bool has_meta;
};

/*
 * Reads any mbuf, owned or borrowed, and does not write to it. Bytes without a description are one
 * unnamed row of UINT8. A chain has the tensors of all its mbufs, and the first one's metadata.
 * -EBADMSG for a description that is damaged, or does not fit the data.
 */
NPUQ_API int npuq_message_open(struct npuq_mbuf *mbuf, struct npuq_message **out);

/* Frees the copy, before or after the mbuf, which it leaves alone. @message may be null. */
NPUQ_API void npuq_message_close(struct npuq_message *message);

/* The tensor of that name, or for a null @name the only one. Else null, and npuq_last_error(). */
NPUQ_API const struct npuq_message_tensor *npuq_message_find(const struct npuq_message *message,
							     const char *name);

/*
 * The metadata's text, "{}" if there is none, which lasts until the message is closed. Each call
 * parses it, and fails with -EBADMSG unless it is a JSON object.
 */
NPUQ_API int npuq_message_meta(const struct npuq_message *message, const char **json);

#endif
