// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Writing .dbg bytes, in one pass: each length is filled in once what it covers is written. */
#include <stdlib.h>

#include "common/error.h"
#include "common/text.h"
#include "model/dbg.h"

struct npuq_dbg_builder {
	npuq_byte_array file;
	/* Where the operator table's value starts: its count. */
	size_t table;
	uint32_t count;
	int error;
	char *error_sentence;
};

/* Counts on past @capacity without storing, so that one attempt tells how much room is needed. */
struct writer {
	uint8_t *data;
	uint64_t size;
	size_t capacity;
};

#define STORE_FIELD(stored, member)                  \
	{                                            \
		stored value = source->member;       \
		memcpy(next, &value, sizeof(value)); \
		next += sizeof(value);               \
	}

/* Starts an entry with the @fields of @object. Yields what end_sized() takes. */
#define begin_entry(writer, fields, object)                      \
	({                                                       \
		uint8_t *next = claim(writer, DBG_SIZE(fields)); \
		typeof(object) source = (object);                \
                                                                 \
		if (next) {                                      \
			fields(STORE_FIELD)                      \
		}                                                \
		begin_sized(writer);                             \
	})

static uint8_t *claim(struct writer *writer, size_t size)
{
	writer->size += size;
	return likely(writer->size <= writer->capacity) ? writer->data + writer->size - size : NULL;
}

static void put(struct writer *writer, const void *data, size_t size)
{
	uint8_t *to = claim(writer, size);

	if (to && size)
		memcpy(to, data, size);
}

static void put_u32(struct writer *writer, uint32_t value)
{
	put(writer, &value, sizeof(value));
}

static uint64_t begin_sized(struct writer *writer)
{
	return writer->size += sizeof(uint32_t);
}

static void end_sized(struct writer *writer, uint64_t start)
{
	uint32_t length = writer->size - start;

	if (likely(writer->size <= writer->capacity))
		memcpy(writer->data + start - sizeof(length), &length, sizeof(length));
}

static uint64_t begin_record(struct writer *writer, uint32_t type)
{
	put_u32(writer, type);
	return begin_sized(writer);
}

static void put_sized(struct writer *writer, const void *data, size_t size)
{
	put_u32(writer, size);
	put(writer, data, size);
}

static void put_record(struct writer *writer, uint32_t type, const void *data, size_t size)
{
	put_u32(writer, type);
	put_sized(writer, data, size);
}

static void put_text(struct writer *writer, uint32_t type, struct npuq_text text)
{
	if (text.length)
		put_record(writer, type, text.data, text.length);
}

static void put_shapes(struct writer *writer, const struct npuq_dbg_tensor *tensor)
{
	const struct npuq_shape *shape = &tensor->shape, *original = &tensor->original.shape;

	put_record(writer, DBG_SHAPE, shape->dims, shape->rank * sizeof(int64_t));
	put_record(writer, DBG_ORIGINAL_SHAPE, original->dims, original->rank * sizeof(int64_t));
}

static void put_input(struct writer *writer, const struct npuq_dbg_tensor *tensor)
{
	uint64_t entry = begin_entry(writer, DBG_INPUT_FIELDS, tensor);

	put_shapes(writer, tensor);
	end_sized(writer, entry);
}

static void put_output(struct writer *writer, const struct npuq_dbg_tensor *tensor)
{
	uint64_t entry = begin_entry(writer, DBG_OUTPUT_FIELDS, tensor);

	put_shapes(writer, tensor);
	put_text(writer, DBG_ORIGINAL_NAME, tensor->original.name);
	end_sized(writer, entry);
}

static void put_workspace(struct writer *writer, const struct npuq_dbg_area *area)
{
	end_sized(writer, begin_entry(writer, DBG_WORKSPACE_FIELDS, area));
}

static void put_buffer(struct writer *writer, const struct npuq_dbg_area *area)
{
	end_sized(writer, begin_entry(writer, DBG_BUFFER_FIELDS, area));
}

static void put_memory(struct writer *writer, const struct npuq_dbg_memory *memory)
{
	end_sized(writer, begin_entry(writer, DBG_MEMORY_FIELDS, memory));
}

#define put_list(writer, type, items, count, put_item) \
	do {                                           \
		uint64_t record;                       \
                                                       \
		if (!(count))                          \
			break;                         \
		record = begin_record(writer, type);   \
		put_u32(writer, count);                \
		for (size_t i = 0; i < (count); i++)   \
			put_item(writer, &(items)[i]); \
		end_sized(writer, record);             \
	} while (0)

static void put_original_names(struct writer *writer, const struct npuq_dbg_op *op)
{
	uint64_t record = begin_record(writer, DBG_ORIGINAL_NAMES);

	for (size_t i = 0; i < op->original_name_count; i++)
		put_sized(writer, op->original_names[i].data, op->original_names[i].length);
	end_sized(writer, record);
}

static struct writer writer_at_end(const npuq_byte_array *file)
{
	return (struct writer){ file->items, file->count, file->capacity };
}

/* Returns the size of the file with @op, which is stored only if that fits. */
static __attribute__((flatten)) uint64_t try_op(const npuq_byte_array *file,
						const struct npuq_dbg_op *op)
{
	struct writer writer = writer_at_end(file);
	uint64_t entry = begin_entry(&writer, DBG_OP_FIELDS, op);

	put_text(&writer, DBG_NAME, op->name);
	put_text(&writer, DBG_TYPE, op->type);
	if (op->original_name_count)
		put_original_names(&writer, op);
	put_text(&writer, DBG_L1_SUBGRAPH, op->l1_subgraph);
	put_list(&writer, DBG_INPUTS, op->inputs, op->input_count, put_input);
	put_list(&writer, DBG_OUTPUTS, op->outputs, op->output_count, put_output);
	put_list(&writer, DBG_WORKSPACES, op->workspaces, op->workspace_count, put_workspace);
	put_list(&writer, DBG_BUFFERS, op->buffers, op->buffer_count, put_buffer);
	put_list(&writer, DBG_MEMORY, op->memory, op->memory_count, put_memory);
	end_sized(&writer, entry);
	return writer.size;
}

static int append_op(struct npuq_dbg_builder *builder, const struct npuq_dbg_op *op)
{
	npuq_byte_array *file = &builder->file;
	uint64_t size;
	int ret;

	if (!op->name.length)
		return npuq_fail(-EINVAL, "the operator of task %u has no name", op->task_id);
	for (size_t i = 0; i < op->buffer_count; i++)
		if (op->buffers[i].type > UINT8_MAX)
			return npuq_fail(-EINVAL, "operator '%.*s': buffer type %u is above 255",
					 TEXT_ARGS(op->name), op->buffers[i].type);
	size = try_op(file, op);
	if (size > UINT32_MAX)
		return npuq_fail(-EFBIG, "operator '%.*s' takes the debug info past 4 GiB",
				 TEXT_ARGS(op->name));
	if (size > file->capacity) {
		ret = array_reserve(file, size - file->count);
		if (ret)
			return ret;
		try_op(file, op);
	}
	file->count = size;
	builder->count++;
	return 0;
}

int npuq_dbg_builder_note(struct npuq_dbg_builder *builder, int error)
{
	if (error && !builder->error) {
		builder->error = error;
		builder->error_sentence = strdup(npuq_last_error());
	}
	return error;
}

int npuq_dbg_builder_add(struct npuq_dbg_builder *builder, const struct npuq_dbg_op *op)
{
	return npuq_dbg_builder_note(builder, append_op(builder, op));
}

uint32_t npuq_dbg_builder_count(const struct npuq_dbg_builder *builder)
{
	return builder->count;
}

/* Writes all that comes before the operators, and returns its size. */
static uint64_t try_start(struct npuq_dbg_builder *builder, struct npuq_text model_name)
{
	const struct dbg_header header = { .magic = DBG_MAGIC };
	struct writer writer = writer_at_end(&builder->file);

	put(&writer, &header, sizeof(header));
	put_record(&writer, DBG_MODEL_NAME, model_name.data, model_name.length);
	builder->table = begin_record(&writer, DBG_OPERATORS);
	put_u32(&writer, 0);
	return writer.size;
}

int npuq_dbg_builder_start(struct npuq_text model_name, struct npuq_dbg_builder **out)
{
	struct npuq_dbg_builder *builder = calloc(1, sizeof(*builder));

	if (!builder || array_reserve(&builder->file, try_start(builder, model_name))) {
		free(builder);
		return npuq_fail_nomem();
	}
	builder->file.count = try_start(builder, model_name);
	*out = builder;
	return 0;
}

int npuq_dbg_builder_create(const char *model_name, struct npuq_dbg_builder **out)
{
	return npuq_dbg_builder_start(text_of(model_name), out);
}

int npuq_dbg_builder_finish(struct npuq_dbg_builder *builder, struct npuq_dbg **out)
{
	struct writer writer = writer_at_end(&builder->file);
	int ret = builder->error;

	if (ret) {
		npuq_set_error(ret, "%s", builder->error_sentence ?: "out of memory");
	} else {
		end_sized(&writer, builder->table);
		memcpy(writer.data + builder->table, &builder->count, sizeof(builder->count));
		ret = npuq_dbg_adopt_buffer(builder->file, out);
		builder->file = (npuq_byte_array){};
	}
	npuq_dbg_builder_discard(builder);
	return ret;
}

void npuq_dbg_builder_discard(struct npuq_dbg_builder *builder)
{
	if (!builder)
		return;
	array_free(&builder->file);
	free(builder->error_sentence);
	free(builder);
}
