// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The outside of a compiled model: a header, then for each part a table and its partitions. */
#include <inttypes.h>
#include <string.h>

#include "model/damage.h"
#include "model/om.h"

#define VERSION_2 0x20000000
#define MAX_PARTITIONS 8

struct header {
	char magic[4];
	uint32_t header_size;
	uint32_t version;
	uint8_t signature[64];
	uint32_t length;
	uint8_t encrypted;
	uint8_t unused_81;
	uint8_t kind;
	uint8_t unused_83[73];
	/* This and @dynamic are text before version 2. */
	uint32_t model_count;
	uint8_t unused_160[24];
	/* If set, it replaces @length and the table is wide. */
	uint64_t wide_length;
	uint8_t unused_192;
	uint8_t dynamic;
	uint8_t unused_194[62];
} __attribute__((packed, may_alias));

_Static_assert(sizeof(struct header) == 256, "the header is fixed");

enum model_kind {
	KIND_FLOW = 3,
	KIND_BUNDLE = 5,
};

enum partition_type {
	PARTITION_GRAPH = 0,
	PARTITION_TASKS = 2,
};

/* The table is a count, then three cells a partition. A cell is 4 bytes, or 8 if wide. */
enum cell {
	CELL_TYPE,
	CELL_OFFSET,
	CELL_SIZE,
	CELLS,
};

#define unsupported(field, cause) \
	npuq_fail(-EOPNOTSUPP, "offset %zu: " cause, offsetof(struct header, field))

static int check_kind(const struct header *header)
{
	if (header->encrypted == 1)
		return unsupported(encrypted, "the model is encrypted; decrypt it first");
	/* Kirin numbers its kinds otherwise. CANN's from 3 on came with the wide length. */
	if (header->version < VERSION_2 && header->kind >= KIND_FLOW && header->length)
		return unsupported(kind, OM_KIRIN);
	if (header->kind == KIND_FLOW)
		return unsupported(kind, "a flow model has no single task list; use its parts");
	if (header->kind == KIND_BUNDLE)
		return unsupported(kind, "a bundle has no single task list; use its parts");
	return 0;
}

static int check_header(struct npuq_bytes file)
{
	const struct header *header = (const struct header *)file.data;
	uint64_t length;
	int ret;

	if (file.size < sizeof(*header))
		return damaged(file.size, "the file ends inside its header");
	if (header->header_size != sizeof(*header))
		return damaged(offsetof(struct header, header_size),
			       "the header claims %u bytes, not %zu", header->header_size,
			       sizeof(*header));
	/* First, because a bundle counts its length differently. */
	ret = check_kind(header);
	if (ret)
		return ret;
	length = header->wide_length ?: header->length;
	if (length != file.size - sizeof(*header))
		return damaged(header->wide_length ? offsetof(struct header, wide_length) :
						     offsetof(struct header, length),
			       "the model claims %" PRIu64 " bytes, but %zu follow the header",
			       length, file.size - sizeof(*header));
	return 0;
}

static uint64_t load(struct npuq_bytes file, size_t offset, size_t width)
{
	uint64_t value = 0;

	memcpy(&value, file.data + offset, width);
	return value;
}

/* Moves @at from the part's table to its end. */
static int find_part(struct npuq_bytes file, size_t cell, size_t *at, struct om_part *out)
{
	size_t table = *at, count, next;

	if (file.size < table + cell)
		return damaged(file.size, "the file ends before its partition table");
	count = load(file, table, sizeof(uint32_t));
	if (count < 1 || count > MAX_PARTITIONS)
		return damaged(table, "%zu partitions, not 1 to %d", count, MAX_PARTITIONS);
	next = table + cell * (1 + CELLS * count);
	if (next > file.size)
		return damaged(file.size, "the file ends inside its partition table");

	for (size_t i = 0; i < count; i++) {
		size_t entry = table + cell * (1 + CELLS * i), size_at = entry + cell * CELL_SIZE;
		uint32_t type = load(file, entry, sizeof(type));
		uint64_t size = load(file, size_at, cell);

		if (size > file.size - next)
			return damaged(size_at,
				       "partition %zu claims %" PRIu64
				       " bytes, but only %zu remain",
				       i, size, file.size - next);
		if (type == PARTITION_GRAPH && !out->graph.offset)
			out->graph = (struct om_partition){ next, size };
		if (type == PARTITION_TASKS && !out->tasks.offset)
			out->tasks = (struct om_partition){ next, size };
		next += size;
	}
	*at = next;
	if (!out->graph.size)
		return damaged(table, "the model has no graph (an .exeom comes with its own .dbg)");
	return 0;
}

int npuq_om_find_contents(struct npuq_bytes file, struct om_contents *out)
{
	const struct header *header = (const struct header *)file.data;
	size_t at = sizeof(*header), cell;
	uint32_t count;
	int ret;

	*out = (struct om_contents){};
	ret = check_header(file);
	if (ret)
		return ret;
	cell = header->wide_length ? sizeof(uint64_t) : sizeof(uint32_t);
	out->may_be_kirin = header->version < VERSION_2;
	out->dynamic =
		header->version >= VERSION_2 && (header->model_count > 1 || header->dynamic == 1);
	count = out->dynamic ? header->model_count : 1;
	do {
		struct om_part part = {};

		ret = find_part(file, cell, &at, &part);
		if (!ret)
			ret = array_push(&out->parts, part);
	} while (!ret && out->parts.count < count);
	if (!ret && at != file.size)
		return damaged(at, "%zu bytes belong to no partition", file.size - at);
	return ret;
}
