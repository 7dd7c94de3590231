// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <string.h>

#include "dumper/job.h"

/* Lays a job out. Without a base it only measures. */
struct packer {
	char *base;
	size_t used;
};

static void *pack(struct packer *packer, const void *data, size_t size, size_t align)
{
	size_t start = packer->used > PTRDIFF_MAX ? packer->used : ALIGN(packer->used, align);

	if (__builtin_add_overflow(start, size, &packer->used))
		packer->used = SIZE_MAX;
	if (!packer->base)
		return NULL;
	return data ? memcpy(packer->base + start, data, size) : packer->base + start;
}

static const char *pack_text(struct packer *packer, const char *text)
{
	return text ? pack(packer, text, strlen(text) + 1, 1) : NULL;
}

static const int64_t *pack_dims(struct packer *packer, struct npuq_shape shape)
{
	return pack(packer, shape.dims, shape.rank * sizeof(int64_t), sizeof(int64_t));
}

static size_t lay_out(struct npuq_job *job, struct npuq_job_place place,
		      const struct npuq_dump *dump)
{
	struct packer packer = { (char *)job,
				 sizeof(*job) + dump->tensor_count * sizeof(*job->tensors) };
	struct npuq_dump copy = *dump;

	place.folder = pack_text(&packer, place.folder);
	copy.op_name = pack_text(&packer, dump->op_name);
	copy.op_type = pack_text(&packer, dump->op_type);
	copy.dfx_message = pack_text(&packer, dump->dfx_message);
	for (size_t i = 0; i < dump->tensor_count; i++) {
		struct npuq_dump_tensor each = dump->tensors[i];

		each.original_name = pack_text(&packer, each.original_name);
		each.tensor.shape.dims = pack_dims(&packer, each.tensor.shape);
		each.tensor.original_shape.dims = pack_dims(&packer, each.tensor.original_shape);
		each.tensor.data = each.mark == NPUQ_DUMP_MISSING ?
					   NULL :
					   pack(&packer, NULL, each.tensor.size, NPUQ_POOL_ALIGN);
		if (job)
			job->tensors[i] = each;
	}
	if (job) {
		job->place = place;
		job->dump = copy;
		job->dump.tensors = job->tensors;
	}
	return packer.used > PTRDIFF_MAX ? SIZE_MAX : ALIGN(packer.used, NPUQ_POOL_ALIGN);
}

size_t npuq_job_size(struct npuq_job_place place, const struct npuq_dump *dump)
{
	return lay_out(NULL, place, dump);
}

void npuq_job_init(struct npuq_job *job, struct npuq_job_place place, const struct npuq_dump *dump)
{
	lay_out(job, place, dump);
}
