// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <inttypes.h>

#include "common/error.h"
#include "core/call.h"
#include "core/evidence.h"
#include "queue/flow.h"
#include "queue/mbuf.h"
#include "tensor/contents.h"

_Static_assert(sizeof(struct npuq_head) == 256 &&
		       offsetof(struct npuq_head, end_of_sequence) == 128 &&
		       offsetof(struct npuq_head, transaction_id) == 192,
	       "the head has CANN's layout");
_Static_assert(NPUQ_MAX_RANK == NPUQ_HEAD_MAX_RANK, "a head holds any shape");

static int find_head(struct npuq_mbuf *mbuf, struct npuq_head **head)
{
	struct npuq_found found;
	int ret = npuq_mbuf_find(NULL, mbuf, NPUQ_WRITE, &found);

	if (!ret)
		*head = npuq_shm_head(found.shm, found.mbuf);
	return ret;
}

/* Reading need not make a head, which would then have to travel. The id is not in this one. */
static int read_head(struct npuq_mbuf *mbuf, const struct npuq_head **head)
{
	static const struct npuq_head zeros;
	struct npuq_found found;
	int ret = npuq_mbuf_find(NULL, mbuf, NPUQ_BORROW, &found);

	if (!ret)
		*head = found.mbuf->has_head ? npuq_shm_head(found.shm, found.mbuf) : &zeros;
	return ret;
}

struct npuq_head *npuq_mbuf_head(struct npuq_mbuf *mbuf)
{
	struct npuq_found found;

	if (npuq_mbuf_find(NULL, mbuf, NPUQ_BORROW, &found))
		return NULL;
	return npuq_shm_head(found.shm, found.mbuf);
}

static void set_data_flag(struct npuq_head *head, uint8_t flag, bool on)
{
	head->data_flags = (head->data_flags & ~flag) | (on ? flag : 0);
}

int npuq_flow_get(struct npuq_mbuf *mbuf, struct npuq_flow *flow)
{
	const struct npuq_head *head;
	int ret = read_head(mbuf, &head);

	if (!ret)
		*flow = (struct npuq_flow){ head->start_time, head->end_time, head->flow_flags,
					    head->data_flags & NPUQ_DATA_NULL };
	return ret;
}

int npuq_flow_set(struct npuq_mbuf *mbuf, const struct npuq_flow *flow)
{
	struct npuq_head *head;
	int ret = find_head(mbuf, &head);

	if (ret)
		return ret;
	if (flow->null_data && !(flow->flags & NPUQ_FLOW_EOS))
		return npuq_fail(-EINVAL, "only the end of a sequence may have null data");
	head->start_time = flow->start_time;
	head->end_time = flow->end_time;
	head->flow_flags = flow->flags;
	set_data_flag(head, NPUQ_DATA_NULL, flow->null_data);
	return 0;
}

int npuq_flow_copy(struct npuq_mbuf *to, struct npuq_mbuf *from)
{
	struct npuq_found source, target;
	struct npuq_record_desc own;
	struct npuq_head *head;
	int ret;

	ret = npuq_mbuf_find(NULL, from, NPUQ_BORROW, &source);
	if (!ret)
		ret = npuq_mbuf_find(NULL, to, NPUQ_WRITE, &target);
	if (ret)
		return ret;
	if (!source.mbuf->has_head && !target.mbuf->has_head) {
		target.mbuf->transaction_id = source.mbuf->transaction_id;
		return 0;
	}
	head = npuq_shm_head(target.shm, target.mbuf);
	npuq_head_get_desc(head, &own);
	*head = *npuq_shm_head(source.shm, source.mbuf);
	npuq_head_set_desc(head, &own);
	npuq_head_forget_call(head);
	return 0;
}

static int check_user_data(const void *data, size_t size, size_t offset)
{
	if (!data || !size)
		return npuq_fail(-EINVAL, "user data needs a pointer and a size above 0");
	if (offset >= NPUQ_USER_DATA_SIZE || size > NPUQ_USER_DATA_SIZE - offset)
		return npuq_fail(-ERANGE, "%zu bytes at offset %zu do not fit in %d of user data",
				 size, offset, NPUQ_USER_DATA_SIZE);
	return 0;
}

int npuq_flow_get_user_data(struct npuq_mbuf *mbuf, void *data, size_t size, size_t offset)
{
	const struct npuq_head *head;
	int ret = check_user_data(data, size, offset);

	if (!ret)
		ret = read_head(mbuf, &head);
	if (!ret)
		memmove(data, head->user_data + offset, size);
	return ret;
}

int npuq_flow_set_user_data(struct npuq_mbuf *mbuf, const void *data, size_t size, size_t offset)
{
	struct npuq_head *head;
	int ret = check_user_data(data, size, offset);

	if (!ret)
		ret = find_head(mbuf, &head);
	if (!ret)
		memmove(head->user_data + offset, data, size);
	return ret;
}

uint64_t npuq_flow_transaction_id(struct npuq_mbuf *mbuf)
{
	struct npuq_found found;

	return npuq_mbuf_find(NULL, mbuf, NPUQ_BORROW, &found) ?
		       0 :
		       *npuq_shm_transaction_id(found.shm, found.mbuf);
}

int npuq_flow_set_transaction_id(struct npuq_mbuf *mbuf, uint64_t id)
{
	struct npuq_head *head;
	int ret = find_head(mbuf, &head);

	if (ret)
		return ret;
	if (id == UINT64_MAX)
		return npuq_fail(-ERANGE, "a transaction id must be below 2^64 - 1");
	head->transaction_id = id;
	set_data_flag(head, NPUQ_DATA_CUSTOM_ID, id);
	return 0;
}

bool npuq_flow_has_custom_id(struct npuq_mbuf *mbuf)
{
	struct npuq_found found;

	return !npuq_mbuf_find(NULL, mbuf, NPUQ_BORROW, &found) &&
	       npuq_shm_has_custom_id(found.shm, found.mbuf);
}

bool npuq_head_describes(const struct npuq_found *found, struct npuq_tensor_desc *desc)
{
	struct npuq_record_desc recorded;

	if (!found->mbuf->has_head)
		return false;
	npuq_head_get_desc(npuq_shm_head(found->shm, found->mbuf), &recorded);
	if (!recorded.known)
		return false;
	*desc = (struct npuq_tensor_desc){ recorded.dtype, recorded.format, { recorded.rank } };
	memcpy(desc->shape.dims, recorded.dims, sizeof(recorded.dims));
	return true;
}

static int describe_only_tensor(const struct npuq_found *found, struct npuq_tensor_desc *desc)
{
	const struct npuq_message_tensor *only;
	struct npuq_contents *contents;
	int ret = npuq_contents_read(npuq_bytes_of(found), &contents);

	if (ret)
		return ret;
	only = npuq_message_find(&contents->message, NULL);
	if (only)
		*desc = only->desc;
	npuq_message_close(&contents->message);
	return only ? 0 : -ENODATA;
}

int npuq_flow_get_tensor(struct npuq_mbuf *mbuf, struct npuq_tensor_desc *desc)
{
	struct npuq_tensor_desc described;
	struct npuq_found found;
	int ret = npuq_mbuf_find(NULL, mbuf, NPUQ_BORROW, &found);

	if (ret)
		return ret;
	if (!npuq_head_describes(&found, &described))
		return npuq_fail_fast(-ENODATA, "the mbuf has no tensor description");
	if (described.format == NPUQ_FORMAT_CONTENTS)
		return describe_only_tensor(&found, desc);
	*desc = described;
	return 0;
}

int npuq_desc_for_record(const struct npuq_tensor_desc *desc, struct npuq_record_desc *recorded,
			 uint64_t *size)
{
	*recorded = (struct npuq_record_desc){};
	*size = 0;
	if (!desc)
		return 0;
	if (!npuq_dtype_name(desc->dtype) || desc->shape.rank > NPUQ_MAX_RANK)
		return npuq_fail(-EINVAL,
				 "a tensor needs a known type, not %u, and a rank up to %d, not %u",
				 desc->dtype, NPUQ_MAX_RANK, desc->shape.rank);
	*recorded = (struct npuq_record_desc){ true, desc->dtype, desc->format, desc->shape.rank };
	memcpy(recorded->dims, desc->shape.dims, desc->shape.rank * sizeof(*recorded->dims));
	if (!npuq_dtype_bits(desc->dtype))
		return 0;
	return npuq_tensor_size(desc->dtype, desc->shape.dims, desc->shape.rank, size);
}

int npuq_flow_set_tensor(struct npuq_mbuf *mbuf, const struct npuq_tensor_desc *desc)
{
	struct npuq_record_desc recorded;
	struct npuq_found found;
	uint64_t size;
	int ret;

	ret = npuq_mbuf_find(NULL, mbuf, NPUQ_WRITE, &found);
	if (!ret)
		ret = npuq_desc_for_record(desc, &recorded, &size);
	if (ret)
		return ret;
	if (size > found.mbuf->size)
		return npuq_fail(-EMSGSIZE,
				 "the tensor needs %" PRIu64 " bytes, but the mbuf has %llu", size,
				 found.mbuf->size);
	npuq_head_set_desc(npuq_shm_head(found.shm, found.mbuf), &recorded);
	return 0;
}
