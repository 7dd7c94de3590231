/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Between the API's tensor description and the one in heads and records. */
#ifndef NPUQ_QUEUE_FLOW_H
#define NPUQ_QUEUE_FLOW_H

#include <npuq/flow.h>

#include "queue/mbuf.h"

/* The mbuf's data, up to its length. */
static inline struct npuq_bytes npuq_bytes_of(const struct npuq_found *found)
{
	return (struct npuq_bytes){ npuq_data_of(found->shm, found->mbuf),
				    READ_ONCE(found->mbuf->length) };
}

/* Copies the head's description, unchecked but for its rank. False if there is none. */
bool npuq_head_describes(const struct npuq_found *found, struct npuq_tensor_desc *desc);

/* A null @desc leaves @recorded unknown. @size receives the bytes that it needs, if its type has a width. */
int npuq_desc_for_record(const struct npuq_tensor_desc *desc, struct npuq_record_desc *recorded,
			 uint64_t *size);

#endif
