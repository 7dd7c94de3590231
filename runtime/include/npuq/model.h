/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A model's debug info (.dbg): one operator description for each of its tasks. */
#ifndef NPUQ_MODEL_H
#define NPUQ_MODEL_H

#include <npuq/tensor.h>

enum npuq_task_type {
	NPUQ_TASK_AICORE,
	NPUQ_TASK_AICPU,
	NPUQ_TASK_DEBUG,
	NPUQ_TASK_SDMA,
	NPUQ_TASK_FFTSPLUS,
	NPUQ_TASK_DSA,
};

enum npuq_address_type {
	NPUQ_ADDRESS_MODEL_IO = 3,
	NPUQ_ADDRESS_WEIGHT = 4,
	NPUQ_ADDRESS_WORK = 5,
};

/*
 * A tensor as the framework knew it, before the compiler changed it. A .dbg keeps only the shape
 * for an input, whose other fields read as empty, -1, UNDEFINED and RESERVED.
 */
struct npuq_original {
	struct npuq_text name;
	int32_t output_index;
	enum npuq_dtype dtype;
	enum npuq_format format;
	struct npuq_shape shape;
};

struct npuq_dbg_tensor {
	enum npuq_dtype dtype;
	enum npuq_format format;
	/* May be longer than NPUQ_MAX_RANK. An unknown dimension is -1, and an unknown rank [-2]. */
	struct npuq_shape shape;
	/* 0 if the shape is unknown and nothing bounds it. */
	uint64_t size;
	enum npuq_address_type address_type;
	uint64_t address;
	uint64_t offset;
	struct npuq_original original;
};

/* Whether a dimension, or the rank, is not known until the model runs. */
static inline bool npuq_shape_is_unknown(struct npuq_shape shape)
{
	for (size_t i = 0; i < shape.rank; i++)
		if (shape.dims[i] < 0)
			return true;
	return false;
}

/* A workspace or a buffer. Type 0 is a log workspace or an L1 buffer; no other is defined. */
struct npuq_dbg_area {
	uint32_t type;
	uint64_t address;
	uint64_t size;
};

/* In bytes, as the compiler planned them. */
struct npuq_dbg_memory {
	uint64_t input;
	uint64_t output;
	uint64_t weight;
	uint64_t workspace;
	uint64_t total;
};

struct npuq_dbg_op {
	struct npuq_text name;
	struct npuq_text type;
	uint32_t task_id;
	uint32_t stream_id;
	uint32_t logical_stream_id;
	enum npuq_task_type task_type;
	uint32_t block_dim;
	bool multi_op;
	struct npuq_text l1_subgraph;
	const struct npuq_text *original_names;
	size_t original_name_count;
	const struct npuq_dbg_tensor *inputs;
	size_t input_count;
	const struct npuq_dbg_tensor *outputs;
	size_t output_count;
	const struct npuq_dbg_area *workspaces;
	size_t workspace_count;
	const struct npuq_dbg_area *buffers;
	size_t buffer_count;
	/* A generated file has exactly one. */
	const struct npuq_dbg_memory *memory;
	size_t memory_count;
};

/* Operators go by their index in the file. This one stands for none. */
#define NPUQ_NO_OP UINT32_MAX

/* Checked and indexed debug info. It never changes, so threads may share it. */
struct npuq_dbg;

/* Maps a .dbg file. A damaged one fails with -EBADMSG, and the error names offset and cause. */
NPUQ_API int npuq_dbg_open(const char *path, struct npuq_dbg **out);

/* The same for bytes in memory, which are not copied and must last until npuq_dbg_close(). */
NPUQ_API int npuq_dbg_open_bytes(struct npuq_bytes bytes, struct npuq_dbg **out);

/* @dbg may be null. Text, shapes and bytes that came from it end with it. */
NPUQ_API void npuq_dbg_close(struct npuq_dbg *dbg);

/* The whole file, to save or to register with a group. */
NPUQ_API struct npuq_bytes npuq_dbg_bytes(const struct npuq_dbg *dbg);
NPUQ_API struct npuq_text npuq_dbg_model_name(const struct npuq_dbg *dbg);
NPUQ_API uint32_t npuq_dbg_op_count(const struct npuq_dbg *dbg);

/*
 * Whether it was loaded from a dynamic-shape model. Its task ids and addresses then mean nothing, so
 * find operators by name. CANN has no .dbg file for such a model.
 */
NPUQ_API bool npuq_dbg_is_dynamic(const struct npuq_dbg *dbg);

/* Describes the operator at @index, or fails with -ENOENT. Its text and shapes point into @dbg. */
NPUQ_API int npuq_dbg_op_read(const struct npuq_dbg *dbg, uint32_t index, struct npuq_dbg_op **out);

/* Frees what npuq_dbg_op_read() gave. @op may be null. */
NPUQ_API void npuq_dbg_op_free(struct npuq_dbg_op *op);

/*
 * The first operator that the file gives these ids, or NPUQ_NO_OP. The ids that a device reports
 * are not the file's: look those up in a struct npuq_binding.
 */
NPUQ_API uint32_t npuq_dbg_find_task(const struct npuq_dbg *dbg, uint32_t stream, uint32_t task);

/*
 * Stores the first @room operators with this name, or original name, in @ops, and returns how many
 * it stored. There may be several: an operator appears once for each of its tasks, and the
 * compiler may split an original.
 */
NPUQ_API size_t npuq_dbg_find_name(const struct npuq_dbg *dbg, const char *name, uint32_t *ops,
				   size_t room);
NPUQ_API size_t npuq_dbg_find_original(const struct npuq_dbg *dbg, const char *name, uint32_t *ops,
				       size_t room);

/* Such as "AICORE", or null for a number that has no name. */
NPUQ_API const char *npuq_task_type_name(enum npuq_task_type type);
NPUQ_API const char *npuq_address_type_name(enum npuq_address_type type);

/*
 * Debug info in the making, used by one thread at a time. Operators take the indexes 0, 1, 2... in
 * the order added, and are copied. A failed addition makes npuq_dbg_builder_finish() fail too.
 */
struct npuq_dbg_builder;

/* The caller ends the builder with finish or discard. */
NPUQ_API int npuq_dbg_builder_create(const char *model_name, struct npuq_dbg_builder **out);

/* Adds an operator exactly as described. It needs a name; past 4 GiB this fails with -EFBIG. */
NPUQ_API int npuq_dbg_builder_add(struct npuq_dbg_builder *builder, const struct npuq_dbg_op *op);

/*
 * Adds an AI Core task on stream 0 whose task id is its index. Its tensors are their own originals
 * and lie in work memory; sizes follow from the shapes.
 */
NPUQ_API int npuq_dbg_builder_add_kernel(struct npuq_dbg_builder *builder, const char *name,
					 const char *type, const struct npuq_tensor_desc *inputs,
					 size_t input_count, const struct npuq_tensor_desc *outputs,
					 size_t output_count);

/* Frees @builder whether or not it succeeds. The caller closes @out. */
NPUQ_API int npuq_dbg_builder_finish(struct npuq_dbg_builder *builder, struct npuq_dbg **out);

/* @builder may be null. */
NPUQ_API void npuq_dbg_builder_discard(struct npuq_dbg_builder *builder);

/*
 * The stream and task ids that a runtime gave the operators when it loaded the model. Any thread
 * may bind or look up at any time; a lookup takes no lock.
 */
struct npuq_binding;

/* Starts with nothing bound. @dbg must outlast the binding. */
NPUQ_API int npuq_binding_create(const struct npuq_dbg *dbg, struct npuq_binding **out);

/* @binding may be null. */
NPUQ_API void npuq_binding_destroy(struct npuq_binding *binding);

/*
 * Makes the ids stand for operator @op, in place of any other, or for none if it is NPUQ_NO_OP. An
 * operator may have many ids. Fails with -ENOENT if the model has no such operator.
 */
NPUQ_API int npuq_binding_bind(struct npuq_binding *binding, uint32_t stream, uint32_t task,
			       uint32_t op);

/*
 * Binds every operator to the ids in the file, for a runtime that uses those. If two operators
 * share their ids, it binds nothing and fails with -ENOTUNIQ.
 */
NPUQ_API int npuq_binding_bind_file_ids(struct npuq_binding *binding);

/* The operator bound to these ids, or NPUQ_NO_OP whatever the file says. */
NPUQ_API uint32_t npuq_binding_lookup(const struct npuq_binding *binding, uint32_t stream,
				      uint32_t task);

#endif
