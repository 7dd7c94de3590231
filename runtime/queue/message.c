// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <inttypes.h>

#include "common/error.h"
#include "common/text.h"
#include "core/chain.h"
#include "queue/flow.h"
#include "tensor/contents.h"

int npuq_message_alloc(struct npuq_group *group, struct npuq_message_tensor *tensors,
		       unsigned int count, const char *meta, int64_t timeout_ns,
		       struct npuq_mbuf **out)
{
	const struct npuq_contents_draft draft = { tensors, count, text_of(meta) };
	struct npuq_tensor_desc table = { NPUQ_DT_UINT8, NPUQ_FORMAT_CONTENTS, { 1 } };
	struct npuq_mbuf *mbuf;
	uint64_t size;
	bool has_table;
	int ret;

	ret = npuq_contents_measure(&draft, &size);
	if (!ret)
		ret = npuq_mbuf_alloc(group, size, timeout_ns, &mbuf);
	if (ret)
		return ret;
	table.shape.dims[0] = (int64_t)size;
	has_table = npuq_contents_write(&draft, npuq_mbuf_data(mbuf));
	/* The description has been checked, and fits. */
	npuq_flow_set_tensor(mbuf, has_table ? &table : &tensors->desc);
	*out = mbuf;
	return 0;
}

/* A type without a width, such as STRING, takes all the data. */
static int measure_lone(const struct npuq_tensor_desc *desc, size_t length, uint64_t *size)
{
	struct npuq_record_desc recorded;

	if (npuq_desc_for_record(desc, &recorded, size))
		return npuq_fail_in(-EBADMSG, "the message's description is damaged");
	if (*size > length)
		return npuq_fail(-EBADMSG,
				 "the message's description needs %" PRIu64
				 " bytes, but it has %zu",
				 *size, length);
	if (!npuq_dtype_bits(desc->dtype))
		*size = length;
	return 0;
}

static int read_mbuf(const struct npuq_found *found, struct npuq_contents **out)
{
	struct npuq_bytes bytes = npuq_bytes_of(found);
	struct npuq_tensor_desc desc;
	uint64_t size = bytes.size;

	if (!npuq_head_describes(found, &desc))
		desc = (struct npuq_tensor_desc){ NPUQ_DT_UINT8,
						  NPUQ_FORMAT_ND,
						  { 1, { (int64_t)size } } };
	else if (desc.format == NPUQ_FORMAT_CONTENTS)
		return npuq_contents_read(bytes, out);
	else if (measure_lone(&desc, bytes.size, &size))
		return -EBADMSG;
	*out = npuq_contents_new(1, 0);
	if (!*out)
		return npuq_fail_nomem();
	(*out)->tensors[0] = (struct npuq_message_tensor){ "", desc, (void *)bytes.data, size };
	return 0;
}

/* Puts one before the list at @first that has all their tensors. */
static int join(struct npuq_contents **first)
{
	struct npuq_message_tensor *to;
	struct npuq_contents *all;
	unsigned int count = 0;

	for (const struct npuq_contents *each = *first; each; each = each->next)
		count += each->message.count;
	all = npuq_contents_new(count, 0);
	if (!all)
		return npuq_fail_nomem();
	to = all->tensors;
	for (const struct npuq_contents *each = *first; each; each = each->next)
		to = mempcpy(to, each->tensors, each->message.count * sizeof(*to));
	all->meta = (*first)->meta;
	all->message.has_meta = (*first)->message.has_meta;
	all->next = *first;
	*first = all;
	return 0;
}

int npuq_message_open(struct npuq_mbuf *mbuf, struct npuq_message **out)
{
	struct npuq_contents *first, *last;
	struct npuq_found found;
	int ret;

	ret = npuq_mbuf_find(NULL, mbuf, NPUQ_BORROW, &found);
	if (!ret)
		ret = read_mbuf(&found, &first);
	if (ret)
		return ret;
	last = first;
	for (unsigned int part = 1; !ret && part < NPUQ_MAX_CHAIN; part++) {
		found.mbuf = npuq_chain_next(found.shm, found.mbuf);
		if (!found.mbuf)
			break;
		ret = read_mbuf(&found, &last->next);
		last = last->next;
	}
	if (!ret && first->next)
		ret = join(&first);
	if (ret)
		npuq_message_close(&first->message);
	else
		*out = &first->message;
	return ret;
}
