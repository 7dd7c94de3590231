// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The header of a nano dump: a magic number, a version, and a .dbg operator's tensor records. */
#include <string.h>

#include "dumpfile/reader.h"
#include "model/decode.h"

#define NANO_PREFIX 8
#define ENTRY_FIELDS DBG_SIZE(DBG_OP_FIELDS)

/* The decoder's offsets are into our copy, and would mislead. */
static int damaged_header(void)
{
	const char *cause = npuq_last_error();

	return npuq_damaged("damaged nano header%s", strchrnul(cause, ':'));
}

static int add_tensors(struct npuq_reader *reader, enum npuq_role role,
		       const struct npuq_dbg_tensor *tensors, size_t count)
{
	int ret = 0;

	for (size_t i = 0; i < count && !ret; i++) {
		struct npuq_dump_tensor *to = npuq_reader_add(reader, role);

		to->tensor.size = tensors[i].size;
		to->address = tensors[i].address;
		to->offset = tensors[i].offset;
		ret = npuq_dump_tensor_describe(&reader->arena, to, &tensors[i]);
	}
	return ret;
}

int npuq_read_nano(struct npuq_reader *reader, struct npuq_bytes header)
{
	uint32_t length = header.size - NANO_PREFIX;
	struct dbg_range range = { 0, ENTRY_FIELDS + sizeof(length) + length };
	struct dbg_outline outline;
	struct npuq_dbg_op *op = &outline.op;
	uint8_t *entry, *lists;
	int ret;

	if (header.size < NANO_PREFIX)
		return npuq_damaged("damaged nano header: it has no version");
	/* With an operator's fixed fields put before them, the records are a .dbg entry. */
	entry = npuq_arena_alloc(&reader->arena, 1, range.end);
	if (!entry)
		return npuq_fail_nomem();
	memcpy(mempcpy(entry + ENTRY_FIELDS, &length, sizeof(length)), header.data + NANO_PREFIX,
	       length);
	if (npuq_dbg_decode_outline(entry, &range, &outline))
		return damaged_header();
	lists = npuq_arena_alloc(&reader->arena, 1, outline.list_size);
	if (!lists || npuq_reader_reserve(reader, op->input_count + op->output_count))
		return npuq_fail_nomem();
	if (npuq_dbg_decode_lists(entry, &outline, op, lists))
		return damaged_header();
	ret = add_tensors(reader, NPUQ_INPUT, op->inputs, op->input_count);
	if (ret)
		return ret;
	return add_tensors(reader, NPUQ_OUTPUT, op->outputs, op->output_count);
}
