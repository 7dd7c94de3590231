/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The bytes of a message of named tensors: the tensors, and then a table of contents. */
#ifndef NPUQ_TENSOR_CONTENTS_H
#define NPUQ_TENSOR_CONTENTS_H

#include <npuq/message.h>

/*
 * The head describes such a message as a row of UINT8 in this format, which is ND with a bit that
 * CANN leaves unused. So whatever carries or records a description carries this too.
 */
#define NPUQ_FORMAT_CONTENTS (1U << 30 | NPUQ_FORMAT_ND)

/* Where a .npz file keeps the metadata, so no tensor may have this name. */
#define NPUQ_META_NAME "__meta__"

/* What is to be written. */
struct npuq_contents_draft {
	struct npuq_message_tensor *tensors;
	unsigned int count;
	/* Its data is null for none. */
	struct npuq_text meta;
};

/* Checks @draft as npuq_message_alloc() says, and gives the bytes that it takes. */
int npuq_contents_measure(const struct npuq_contents_draft *draft, uint64_t *size);

/*
 * Writes all but the tensors' bytes of a @draft that was measured, and sets their data and size.
 * Returns whether there is a table: a lone tensor without a name or metadata needs none.
 */
bool npuq_contents_write(const struct npuq_contents_draft *draft, uint8_t *start);

/* One block, which npuq_message_close() frees. */
struct npuq_contents {
	struct npuq_message message;
	/* Terminated, and not yet parsed. Empty for none. */
	struct npuq_text meta;
	/* Others that this one points into, and that are freed with it. */
	struct npuq_contents *next;
	struct npuq_message_tensor tensors[];
};

/* With @count tensors that the caller fills in, and @extra bytes after them. Or null. */
struct npuq_contents *npuq_contents_new(unsigned int count, size_t extra);

/* Reads each byte of the table once, so @bytes may change meanwhile. -EBADMSG or -ENOMEM. */
int npuq_contents_read(struct npuq_bytes bytes, struct npuq_contents **out);

#endif
