// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <string.h>

#include "queue/message_helpers.h"

const struct npuq_message_tensor sample_tensors[SAMPLE_TENSORS] = {
	{ "image", { NPUQ_DT_UINT8, NPUQ_FORMAT_NHWC, { 4, { 1, 5, 7, 3 } } }, .size = 105 },
	{ "boxes", { NPUQ_DT_FLOAT, NPUQ_FORMAT_ND, { 2, { 2, 4 } } }, .size = 32 },
	{ "scores", { NPUQ_DT_BF16, NPUQ_FORMAT_ND, { 1, { 2 } } }, .size = 4 },
};

struct npuq_mbuf *sample_message(struct npuq_group *group)
{
	struct npuq_message_tensor tensors[SAMPLE_TENSORS];
	struct npuq_mbuf *mbuf;

	memcpy(tensors, sample_tensors, sizeof(tensors));
	must(npuq_message_alloc(group, tensors, SAMPLE_TENSORS, SAMPLE_META, PATIENCE, &mbuf));
	for (int i = 0; i < SAMPLE_TENSORS; i++)
		fill_pattern(tensors[i].data, tensors[i].size, i);
	return mbuf;
}

bool is_same_tensor(const struct npuq_message_tensor *a, const struct npuq_message_tensor *b)
{
	return !strcmp(a->name, b->name) && a->size == b->size && a->desc.dtype == b->desc.dtype &&
	       a->desc.format == b->desc.format && a->desc.shape.rank == b->desc.shape.rank &&
	       !memcmp(a->desc.shape.dims, b->desc.shape.dims,
		       a->desc.shape.rank * sizeof(int64_t));
}

bool is_sample_message(struct npuq_mbuf *mbuf)
{
	struct npuq_message *message;
	const char *meta;
	bool same;

	must(npuq_message_open(mbuf, &message));
	must(npuq_message_meta(message, &meta));
	same = message->count == SAMPLE_TENSORS && !strcmp(meta, SAMPLE_META);
	for (int i = 0; same && i < SAMPLE_TENSORS; i++)
		same = is_same_tensor(&sample_tensors[i], &message->tensors[i]) &&
		       has_pattern(message->tensors[i].data, message->tensors[i].size, i);
	npuq_message_close(message);
	return same;
}

bool lies_within(const struct npuq_message *message, struct npuq_bytes bytes)
{
	size_t end = 0;

	for (unsigned int i = 0; i < message->count; i++) {
		const struct npuq_message_tensor *tensor = &message->tensors[i];
		size_t start = (const uint8_t *)tensor->data - bytes.data;
		uint64_t size;

		if (start < end || start % 64 || start > bytes.size ||
		    npuq_tensor_size(tensor->desc.dtype, tensor->desc.shape.dims,
				     tensor->desc.shape.rank, &size) ||
		    size != tensor->size || size > bytes.size - start)
			return false;
		end = start + size;
	}
	return true;
}
