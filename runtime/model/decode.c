// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <string.h>

#include "model/damage.h"
#include "model/decode.h"

#define __flatten __attribute__((flatten))

#define LOAD_FIELD(stored, member)                   \
	{                                            \
		stored value;                        \
		memcpy(&value, next, sizeof(value)); \
		next += sizeof(value);               \
		target->member = value;              \
	}

/* Takes an entry off @range: @fields go to @object, and its records to @nested. */
#define take_entry(file, range, fields, object, what, nested)                        \
	({                                                                           \
		const uint8_t *next = (file) + (range)->start;                       \
		typeof(object) target = (object);                                    \
		int taken = take_sized(file, range, DBG_SIZE(fields), what, nested); \
                                                                                     \
		if (!taken) {                                                        \
			fields(LOAD_FIELD)                                           \
		}                                                                    \
		taken;                                                               \
	})

static size_t size_of(struct dbg_range range)
{
	return range.end - range.start;
}

static uint32_t load_u32(const uint8_t *file, size_t offset)
{
	uint32_t value;

	memcpy(&value, file + offset, sizeof(value));
	return value;
}

static struct npuq_text text_in(const uint8_t *file, struct dbg_range range)
{
	return (struct npuq_text){ (const char *)file + range.start, size_of(range) };
}

/* A wrong length that swallows whole records still adds up, but leaves their zeros in the name. */
static int name_in(const uint8_t *file, struct dbg_range range, struct npuq_text *name)
{
	*name = text_in(file, range);
	if (name->length && unlikely(memchr(name->data, 0, name->length)) &&
	    memmem(name->data, name->length, "\0\0\0", 3))
		return damaged(range.start - sizeof(uint32_t),
			       "a name of %zu bytes runs on into binary data", name->length);
	return 0;
}

/* Takes @fixed bytes, a length, and that many bytes, which become @value. */
static int take_sized(const uint8_t *file, struct dbg_range *range, size_t fixed, const char *what,
		      struct dbg_range *value)
{
	size_t head = fixed + sizeof(uint32_t), left = size_of(*range), length;

	if (unlikely(left < head))
		return damaged(range->start, "%s needs %zu bytes, but only %zu remain", what, head,
			       left);
	length = load_u32(file, range->start + fixed);
	if (unlikely(length > left - head))
		return damaged(range->start + fixed, "%s claims %zu bytes, but only %zu remain",
			       what, length, left - head);
	value->start = range->start + head;
	value->end = value->start + length;
	range->start = value->end;
	return 0;
}

/* Takes one record, and files it under its type if that is below @known. */
static int take_record(const uint8_t *file, struct dbg_range *range, struct dbg_range *records,
		       size_t known)
{
	size_t start = range->start;
	struct dbg_range value;
	uint32_t type;

	if (take_sized(file, range, sizeof(type), "a record", &value))
		return -EBADMSG;
	type = load_u32(file, start);
	if (type >= known)
		return 0;
	if (unlikely(records[type].start))
		return damaged(start, "a second record of type %u", type);
	records[type] = value;
	return 0;
}

/* A record that is absent is left empty, at offset 0. */
static int split_records(const uint8_t *file, struct dbg_range range, struct dbg_range *records,
			 size_t known)
{
	int ret = 0;

	for (size_t i = 0; i < known; i++)
		records[i] = (struct dbg_range){};
	while (!ret && size_of(range))
		ret = take_record(file, &range, records, known);
	return ret;
}

/* Takes a list's count, which is bounded here because memory is set aside by it. */
static int take_count(const uint8_t *file, struct dbg_range *list, size_t fixed, const char *what,
		      size_t *count)
{
	size_t start = list->start;

	*count = 0;
	if (!start)
		return 0;
	if (unlikely(size_of(*list) < sizeof(uint32_t)))
		return damaged(start, "the list of %s is too short to hold its count", what);
	*count = load_u32(file, start);
	list->start += sizeof(uint32_t);
	if (unlikely((uint64_t)*count * (fixed + sizeof(uint32_t)) > size_of(*list)))
		return damaged(start, "%zu %s cannot fit in %zu bytes", *count, what,
			       size_of(*list));
	return 0;
}

int npuq_dbg_decode_end(struct dbg_range rest, const char *what)
{
	if (unlikely(size_of(rest)))
		return damaged(rest.start, "%zu bytes are left after the last of the %s",
			       size_of(rest), what);
	return 0;
}

bool npuq_dbg_has_magic(struct npuq_bytes file)
{
	return file.size >= sizeof(struct dbg_header) &&
	       ((const struct dbg_header *)file.data)->magic == DBG_MAGIC;
}

/* CANN's reader lets a file end with zeros that are too few to be a record. */
static bool only_padding(const uint8_t *file, struct dbg_range rest)
{
	static const uint8_t zeros[7];

	return size_of(rest) <= sizeof(zeros) && !memcmp(file + rest.start, zeros, size_of(rest));
}

int npuq_dbg_decode_file(struct npuq_bytes file, struct npuq_text *model_name,
			 struct dbg_list *operators)
{
	struct dbg_range rest = { sizeof(struct dbg_header), file.size };
	struct dbg_range records[DBG_FILE_RECORDS] = {};

	if (file.size < sizeof(struct dbg_header))
		return damaged(file.size, "the file ends inside its header");
	if (!npuq_dbg_has_magic(file))
		return damaged(offsetof(struct dbg_header, magic),
			       "wrong magic number: not a .dbg file, or an encrypted one");
	while (!only_padding(file.data, rest))
		if (take_record(file.data, &rest, records, DBG_FILE_RECORDS))
			return -EBADMSG;
	if (!records[DBG_MODEL_NAME].start)
		return damaged(file.size, "the file ends without a model name");
	if (!records[DBG_OPERATORS].start)
		return damaged(file.size, "the file ends without an operator table");
	*model_name = text_in(file.data, records[DBG_MODEL_NAME]);
	operators->entries = records[DBG_OPERATORS];
	return take_count(file.data, &operators->entries, DBG_SIZE(DBG_OP_FIELDS), "operators",
			  &operators->count);
}

static int take_name(const uint8_t *file, struct dbg_range *list, struct npuq_text *out)
{
	struct dbg_range name;

	if (take_sized(file, list, 0, "an original name", &name))
		return -EBADMSG;
	return name_in(file, name, out);
}

static int count_names(const uint8_t *file, struct dbg_range list, size_t *count)
{
	struct dbg_range name;
	int ret = 0;

	for (*count = 0; !ret && size_of(list); ++*count)
		ret = take_sized(file, &list, 0, "an original name", &name);
	return ret;
}

__flatten int npuq_dbg_decode_outline(const uint8_t *file, struct dbg_range *table,
				      struct dbg_outline *out)
{
	struct dbg_range nested, *records = out->records;
	struct npuq_dbg_op *op = &out->op;

	if (take_entry(file, table, DBG_OP_FIELDS, op, "an operator", &nested) ||
	    split_records(file, nested, records, DBG_OP_RECORDS) ||
	    count_names(file, records[DBG_ORIGINAL_NAMES], &op->original_name_count) ||
	    take_count(file, &records[DBG_INPUTS], DBG_SIZE(DBG_INPUT_FIELDS), "inputs",
		       &op->input_count) ||
	    take_count(file, &records[DBG_OUTPUTS], DBG_SIZE(DBG_OUTPUT_FIELDS), "outputs",
		       &op->output_count) ||
	    take_count(file, &records[DBG_WORKSPACES], DBG_SIZE(DBG_WORKSPACE_FIELDS), "workspaces",
		       &op->workspace_count) ||
	    take_count(file, &records[DBG_BUFFERS], DBG_SIZE(DBG_BUFFER_FIELDS), "buffers",
		       &op->buffer_count) ||
	    take_count(file, &records[DBG_MEMORY], DBG_SIZE(DBG_MEMORY_FIELDS), "memory entries",
		       &op->memory_count) ||
	    name_in(file, records[DBG_NAME], &op->name) ||
	    name_in(file, records[DBG_TYPE], &op->type) ||
	    name_in(file, records[DBG_L1_SUBGRAPH], &op->l1_subgraph))
		return -EBADMSG;
	out->list_size = op->original_name_count * sizeof(*op->original_names) +
			 (op->input_count + op->output_count) * sizeof(*op->inputs) +
			 (op->workspace_count + op->buffer_count) * sizeof(*op->buffers) +
			 op->memory_count * sizeof(*op->memory);
	return 0;
}

static int shape_in(const uint8_t *file, struct dbg_range range, struct npuq_shape *shape)
{
	if (unlikely(size_of(range) % sizeof(int64_t)))
		return damaged(range.start - sizeof(uint32_t),
			       "a shape of %zu bytes, which is not a multiple of 8",
			       size_of(range));
	shape->dims = (const npuq_packed_int *)(file + range.start);
	shape->rank = size_of(range) / sizeof(int64_t);
	return 0;
}

static int read_tensor_records(const uint8_t *file, struct dbg_range nested, size_t known,
			       struct npuq_dbg_tensor *tensor)
{
	struct dbg_range records[DBG_TENSOR_RECORDS] = {};

	if (split_records(file, nested, records, known))
		return -EBADMSG;
	if (unlikely(!records[DBG_SHAPE].start || !records[DBG_ORIGINAL_SHAPE].start))
		return damaged(nested.start, "a tensor lacks its shape or its original shape");
	if (shape_in(file, records[DBG_SHAPE], &tensor->shape) ||
	    shape_in(file, records[DBG_ORIGINAL_SHAPE], &tensor->original.shape))
		return -EBADMSG;
	return name_in(file, records[DBG_ORIGINAL_NAME], &tensor->original.name);
}

static int take_input(const uint8_t *file, struct dbg_range *list, struct npuq_dbg_tensor *tensor)
{
	struct dbg_range nested;

	if (take_entry(file, list, DBG_INPUT_FIELDS, tensor, "an input", &nested))
		return -EBADMSG;
	tensor->original.output_index = -1;
	tensor->original.dtype = NPUQ_DT_UNDEFINED;
	tensor->original.format = NPUQ_FORMAT_RESERVED;
	return read_tensor_records(file, nested, DBG_ORIGINAL_NAME, tensor);
}

static int take_output(const uint8_t *file, struct dbg_range *list, struct npuq_dbg_tensor *tensor)
{
	struct dbg_range nested;

	if (take_entry(file, list, DBG_OUTPUT_FIELDS, tensor, "an output", &nested))
		return -EBADMSG;
	return read_tensor_records(file, nested, DBG_TENSOR_RECORDS, tensor);
}

static int take_workspace(const uint8_t *file, struct dbg_range *list, struct npuq_dbg_area *area)
{
	struct dbg_range unknown;

	return take_entry(file, list, DBG_WORKSPACE_FIELDS, area, "a workspace", &unknown);
}

static int take_buffer(const uint8_t *file, struct dbg_range *list, struct npuq_dbg_area *area)
{
	struct dbg_range unknown;

	return take_entry(file, list, DBG_BUFFER_FIELDS, area, "a buffer", &unknown);
}

static int take_memory(const uint8_t *file, struct dbg_range *list, struct npuq_dbg_memory *memory)
{
	struct dbg_range unknown;

	return take_entry(file, list, DBG_MEMORY_FIELDS, memory, "a memory entry", &unknown);
}

/* Reads the list in @record into the next part of the space, for @member. True if it is damaged. */
#define read_list(record, member, count, type, take)              \
	({                                                        \
		struct dbg_range list = outline->records[record]; \
		typeof(type) *items = (typeof(type) *)space;      \
		int failed = 0;                                   \
                                                                  \
		op->member = items;                               \
		space += op->count * sizeof(*items);              \
		for (size_t i = 0; i < op->count && !failed; i++) \
			failed = take(file, &list, &items[i]);    \
		failed || npuq_dbg_decode_end(list, #member);     \
	})

__flatten int npuq_dbg_decode_lists(const uint8_t *file, const struct dbg_outline *outline,
				    struct npuq_dbg_op *op, uint8_t *space)
{
	if (read_list(DBG_ORIGINAL_NAMES, original_names, original_name_count, struct npuq_text,
		      take_name) ||
	    read_list(DBG_INPUTS, inputs, input_count, struct npuq_dbg_tensor, take_input) ||
	    read_list(DBG_OUTPUTS, outputs, output_count, struct npuq_dbg_tensor, take_output) ||
	    read_list(DBG_WORKSPACES, workspaces, workspace_count, struct npuq_dbg_area,
		      take_workspace) ||
	    read_list(DBG_BUFFERS, buffers, buffer_count, struct npuq_dbg_area, take_buffer) ||
	    read_list(DBG_MEMORY, memory, memory_count, struct npuq_dbg_memory, take_memory))
		return -EBADMSG;
	return 0;
}
