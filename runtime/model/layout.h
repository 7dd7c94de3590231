/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The layout of a .dbg file, for both writer and reader: little-endian, with no alignment.
 *
 * A header is followed by records, each a type, a length and a value. A list's value is a count and
 * that many entries. An entry is its fixed fields, a length, and records of its own.
 */
#ifndef NPUQ_MODEL_LAYOUT_H
#define NPUQ_MODEL_LAYOUT_H

#include <npuq/model.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "shapes are read in place");

#define DBG_MAGIC 0x5a5a5a5a

struct dbg_header {
	uint32_t version;
	uint32_t magic;
} __attribute__((packed, may_alias));

enum dbg_file_record {
	DBG_MODEL_NAME,
	DBG_OPERATORS,
	DBG_FILE_RECORDS,
};

/* Each is left out when empty. */
enum dbg_op_record {
	DBG_NAME,
	DBG_TYPE,
	/* A length and that many bytes for each name, with no count. */
	DBG_ORIGINAL_NAMES,
	DBG_L1_SUBGRAPH,
	DBG_INPUTS,
	DBG_OUTPUTS,
	DBG_WORKSPACES,
	DBG_BUFFERS,
	DBG_MEMORY,
	DBG_OP_RECORDS,
};

/* The shapes are written even when empty. Only an output has the name. */
enum dbg_tensor_record {
	DBG_SHAPE,
	DBG_ORIGINAL_SHAPE,
	DBG_ORIGINAL_NAME,
	DBG_TENSOR_RECORDS,
};

/* The fixed fields of each entry, in file order: stored type, and member of the public struct. */
/* clang-format off */
#define DBG_OP_FIELDS(field)			\
	field(uint32_t, task_id)		\
	field(uint32_t, stream_id)		\
	field(uint32_t, logical_stream_id)	\
	field(uint32_t, task_type)		\
	field(uint32_t, block_dim)		\
	field(uint8_t, multi_op)

#define DBG_TENSOR_KIND_FIELDS(field)		\
	field(uint32_t, dtype)			\
	field(uint32_t, format)			\
	field(uint32_t, address_type)

/* Between the other two, in outputs only. */
#define DBG_TENSOR_ORIGINAL_FIELDS(field)	\
	field(int32_t, original.output_index)	\
	field(uint32_t, original.dtype)		\
	field(uint32_t, original.format)

#define DBG_TENSOR_PLACE_FIELDS(field)		\
	field(uint64_t, address)		\
	field(uint64_t, offset)			\
	field(uint64_t, size)

#define DBG_INPUT_FIELDS(field)			\
	DBG_TENSOR_KIND_FIELDS(field)		\
	DBG_TENSOR_PLACE_FIELDS(field)

#define DBG_OUTPUT_FIELDS(field)		\
	DBG_TENSOR_KIND_FIELDS(field)		\
	DBG_TENSOR_ORIGINAL_FIELDS(field)	\
	DBG_TENSOR_PLACE_FIELDS(field)

#define DBG_WORKSPACE_FIELDS(field)		\
	field(uint32_t, type)			\
	field(uint64_t, address)		\
	field(uint64_t, size)

#define DBG_BUFFER_FIELDS(field)		\
	field(uint8_t, type)			\
	field(uint64_t, address)		\
	field(uint64_t, size)

#define DBG_MEMORY_FIELDS(field)		\
	field(uint64_t, input)			\
	field(uint64_t, output)			\
	field(uint64_t, weight)			\
	field(uint64_t, workspace)		\
	field(uint64_t, total)
/* clang-format on */

/* NOLINTNEXTLINE(bugprone-macro-parentheses): one term of a sum. */
#define DBG_ADD_SIZE(stored, member) sizeof(stored) +
#define DBG_SIZE(fields) (fields(DBG_ADD_SIZE) 0)

/* An operator's first two fields, by which it is indexed. */
struct dbg_ids {
	uint32_t task;
	uint32_t stream;
} __attribute__((packed, may_alias));

#endif
