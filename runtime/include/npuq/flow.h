/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What an mbuf's head says of its message. Errors and threads are as in <npuq/mbuf.h>. */
#ifndef NPUQ_FLOW_H
#define NPUQ_FLOW_H

#include <npuq/mbuf.h>
#include <npuq/tensor.h>

/* npuq carries these, and gives them no meaning of its own. */
struct npuq_flow {
	uint64_t start_time;
	uint64_t end_time;
	/* NPUQ_FLOW_EOS, NPUQ_FLOW_SEG, and any others. */
	uint32_t flags;
	/* The message is only its head. Allowed with NPUQ_FLOW_EOS alone (else -EINVAL). */
	bool null_data;
};

NPUQ_API int npuq_flow_get(struct npuq_mbuf *mbuf, struct npuq_flow *flow);
NPUQ_API int npuq_flow_set(struct npuq_mbuf *mbuf, const struct npuq_flow *flow);

/* Gives a derived message the whole head of @from, except the tensor description and any call. */
NPUQ_API int npuq_flow_copy(struct npuq_mbuf *to, struct npuq_mbuf *from);

/* Within NPUQ_USER_DATA_SIZE bytes (else -ERANGE). A null pointer or a size of 0 is -EINVAL. */
NPUQ_API int npuq_flow_get_user_data(struct npuq_mbuf *mbuf, void *data, size_t size,
				     size_t offset);
NPUQ_API int npuq_flow_set_user_data(struct npuq_mbuf *mbuf, const void *data, size_t size,
				     size_t offset);

/* 0 until the message has been through its first queue, which numbers messages from 1. */
NPUQ_API uint64_t npuq_flow_transaction_id(struct npuq_mbuf *mbuf);

/*
 * Chooses the id, which only queues with NPUQ_QUEUE_CUSTOM_IDS accept. 0 asks for an automatic one
 * again, and UINT64_MAX is -ERANGE.
 */
NPUQ_API int npuq_flow_set_transaction_id(struct npuq_mbuf *mbuf, uint64_t id);
NPUQ_API bool npuq_flow_has_custom_id(struct npuq_mbuf *mbuf);

/*
 * Describes the tensor at the start of the data. -ENODATA if there is no description, or if the
 * mbuf holds several tensors, which <npuq/message.h> reads.
 */
NPUQ_API int npuq_flow_get_tensor(struct npuq_mbuf *mbuf, struct npuq_tensor_desc *desc);

/* Null removes it. -EINVAL for an unknown type or shape; -EMSGSIZE if the mbuf is too small. */
NPUQ_API int npuq_flow_set_tensor(struct npuq_mbuf *mbuf, const struct npuq_tensor_desc *desc);

/* The head itself, for CANN's other fields. Valid as long as the data is. */
NPUQ_API struct npuq_head *npuq_mbuf_head(struct npuq_mbuf *mbuf);

#endif
