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

		each.name = pack_text(&packer, each.name);
		each.original_name = pack_text(&packer, each.original_name);
		each.tensor.shape.dims = pack_dims(&packer, each.tensor.shape);
		each.tensor.original_shape.dims = pack_dims(&packer, each.tensor.original_shape);
		each.tensor.data = each.mark == NPUQ_DUMP_MISSING ?
					   NULL :
					   pack(&packer, NULL, each.tensor.size, NPUQ_BLOCK_ALIGN);
		if (job)
			job->tensors[i] = each;
	}
	if (job) {
		job->place = place;
		job->dump = copy;
		job->dump.tensors = job->tensors;
	}
	return packer.used > PTRDIFF_MAX ? SIZE_MAX : ALIGN(packer.used, NPUQ_BLOCK_ALIGN);
}

size_t npuq_job_size(struct npuq_job_place place, const struct npuq_dump *dump)
{
	return lay_out(NULL, place, dump);
}

void npuq_job_init(struct npuq_job *job, struct npuq_job_place place, const struct npuq_dump *dump)
{
	lay_out(job, place, dump);
}

/* The part of a copied job that follows its tensors, and where it was. */
struct relocation {
	const char *start;
	size_t size;
	uintptr_t origin;
	bool damaged;
};

static const void *relocate(struct relocation *to, const void *old, uint64_t count,
			    size_t item_size)
{
	size_t offset = (uintptr_t)old - to->origin;

	if (offset <= to->size && count <= (to->size - offset) / item_size)
		return to->start + offset;
	to->damaged = true;
	return NULL;
}

static const char *relocate_text(struct relocation *to, const char *old)
{
	const char *text = old ? relocate(to, old, 1, 1) : NULL;

	to->damaged |= text && !memchr(text, 0, to->start + to->size - text);
	return text;
}

static void relocate_dims(struct relocation *to, struct npuq_shape *shape)
{
	shape->dims = relocate(to, shape->dims, shape->rank, sizeof(int64_t));
}

static bool is_bool(const bool *value)
{
	return *(const unsigned char *)value <= 1;
}

bool npuq_job_relocate(struct npuq_job *job, size_t size, uintptr_t origin)
{
	struct relocation to;
	size_t count, fixed;

	if (size < sizeof(*job))
		return false;
	count = job->dump.tensor_count;
	if (count > (size - sizeof(*job)) / sizeof(*job->tensors))
		return false;
	fixed = sizeof(*job) + count * sizeof(*job->tensors);
	to = (struct relocation){ (char *)job + fixed, size - fixed, origin + fixed };
	job->place.folder = relocate_text(&to, job->place.folder);
	job->dump = (struct npuq_dump){
		.op_name = relocate_text(&to, job->dump.op_name),
		.op_type = relocate_text(&to, job->dump.op_type),
		.task_id = job->dump.task_id,
		.stream_id = job->dump.stream_id,
		.time_us = job->dump.time_us,
		.tensors = job->tensors,
		.tensor_count = count,
		.dfx_message = relocate_text(&to, job->dump.dfx_message),
	};
	for (struct npuq_dump_tensor *each = job->tensors; each < job->tensors + count; each++) {
		struct npuq_tensor *tensor = &each->tensor;

		to.damaged |= each->role > NPUQ_OUTPUT || each->mark > NPUQ_DUMP_MISSING ||
			      !is_bool(&each->of_model);
		each->name = relocate_text(&to, each->name);
		each->original_name = relocate_text(&to, each->original_name);
		relocate_dims(&to, &tensor->shape);
		relocate_dims(&to, &tensor->original_shape);
		tensor->data = each->mark == NPUQ_DUMP_MISSING ?
				       NULL :
				       relocate(&to, tensor->data, tensor->size, 1);
	}
	return !to.damaged && job->place.folder && is_bool(&job->place.has_steps);
}
