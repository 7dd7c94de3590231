// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <err.h>
#include <inttypes.h>
#include <string.h>

#include "model/dbg_helpers.h"

#define MOST 4

/* What names and shapes are cut from. */
struct pool {
	uint64_t seed;
	uint64_t words[64];
	char noise[64];
};

static void must(int ret)
{
	if (ret)
		errx(1, "%s", npuq_last_error());
}

static size_t below(struct pool *pool, size_t limit)
{
	return next_random(&pool->seed) % limit;
}

/* Of any width, so that small numbers, which have names, are common. */
static uint64_t any_number(struct pool *pool)
{
	size_t dropped = below(pool, 2) ? 60 : below(pool, 64);

	return next_random(&pool->seed) >> dropped;
}

static struct npuq_text any_text(struct pool *pool, size_t shortest)
{
	static const char typed[] = "model/layer_1/\"Conv\\2D\":0 \xe5\x8d\xb7\t\0\n/BiasAdd, 12 ";
	const char *source = below(pool, 4) ? typed : pool->noise;
	size_t start = below(pool, 20);

	return (struct npuq_text){ source + start, shortest + below(pool, 20) };
}

static struct npuq_shape any_shape(struct pool *pool)
{
	size_t start = below(pool, 32);

	return (struct npuq_shape){ (const int64_t *)pool->words + start, below(pool, 12) };
}

static void fill_tensor(struct pool *pool, struct npuq_dbg_tensor *tensor)
{
	tensor->dtype = any_number(pool);
	tensor->format = any_number(pool);
	tensor->shape = any_shape(pool);
	tensor->size = any_number(pool);
	tensor->address_type = any_number(pool);
	tensor->address = any_number(pool);
	tensor->offset = any_number(pool);
	tensor->original.name = any_text(pool, 0);
	tensor->original.output_index = (int32_t)(any_number(pool) - 1);
	tensor->original.dtype = any_number(pool);
	tensor->original.format = any_number(pool);
	tensor->original.shape = any_shape(pool);
}

static void add_random_op(struct pool *pool, struct npuq_dbg_builder *builder)
{
	struct npuq_dbg_tensor inputs[MOST], outputs[MOST];
	struct npuq_dbg_area workspaces[MOST], buffers[MOST];
	struct npuq_dbg_memory memory[MOST];
	struct npuq_text names[MOST];
	struct npuq_dbg_op op = {
		.original_names = names,
		.inputs = inputs,
		.outputs = outputs,
		.workspaces = workspaces,
		.buffers = buffers,
		.memory = memory,
	};

	for (int i = 0; i < MOST; i++) {
		uint64_t bytes = any_number(pool);

		names[i] = any_text(pool, 0);
		fill_tensor(pool, &inputs[i]);
		fill_tensor(pool, &outputs[i]);
		workspaces[i] = (struct npuq_dbg_area){ bytes >> 3, ~bytes, bytes };
		buffers[i] = (struct npuq_dbg_area){ (uint8_t)bytes, bytes / 3, bytes / 5 };
		memory[i] =
			(struct npuq_dbg_memory){ bytes, bytes / 2, bytes / 3, ~bytes, bytes / 7 };
	}
	op.name = any_text(pool, 1);
	op.type = any_text(pool, 0);
	op.l1_subgraph = any_text(pool, 0);
	op.task_id = any_number(pool);
	op.stream_id = any_number(pool);
	op.logical_stream_id = any_number(pool);
	op.task_type = any_number(pool);
	op.block_dim = any_number(pool);
	op.multi_op = below(pool, 2);
	op.original_name_count = below(pool, MOST);
	op.input_count = below(pool, MOST);
	op.output_count = below(pool, MOST);
	op.workspace_count = below(pool, MOST);
	op.buffer_count = below(pool, MOST);
	op.memory_count = below(pool, MOST);
	must(npuq_dbg_builder_add(builder, &op));
}

struct npuq_dbg *random_dbg(uint64_t seed, uint32_t op_count)
{
	struct pool pool = { seed };
	struct npuq_dbg_builder *builder;
	struct npuq_dbg *dbg;

	for (size_t i = 0; i < sizeof(pool.words) / sizeof(pool.words[0]); i++)
		pool.words[i] = below(&pool, 4) ? any_number(&pool) : ~any_number(&pool);
	for (size_t i = 0; i < sizeof(pool.noise); i++)
		pool.noise[i] = (char)(1 + below(&pool, 255));
	must(npuq_dbg_builder_create("random", &builder));
	while (op_count--)
		add_random_op(&pool, builder);
	must(npuq_dbg_builder_finish(builder, &dbg));
	return dbg;
}

const struct npuq_dbg_op *op_at(const struct npuq_dbg *dbg, uint32_t index)
{
	static struct npuq_dbg_op *latest;

	npuq_dbg_op_free(latest);
	must(npuq_dbg_op_read(dbg, index, &latest));
	return latest;
}

const char *string_of(struct npuq_text text)
{
	return textf("%.*s", (int)text.length, text.data);
}

const char *shape_string(struct npuq_shape shape)
{
	const char *text = "";

	for (size_t i = 0; i < shape.rank; i++)
		text = textf("%s%s%" PRId64, text, i ? "x" : "", shape.dims[i]);
	return text;
}

const char *scratch_file(const char *name, const void *data, size_t size)
{
	const char *path = scratch_path(name);

	must(npuq_file_save(path, NPUQ_FILE_REPLACE, data, size));
	return path;
}

bool same_bytes(struct npuq_bytes a, struct npuq_bytes b)
{
	return a.size == b.size && !memcmp(a.data, b.data, a.size);
}

static const char *warning = "";

static void keep_warning(enum npuq_log_level level, const char *message)
{
	warning = textf("%s", message);
}

void catch_warnings(void)
{
	npuq_set_log(keep_warning);
}

const char *last_warning(void)
{
	return warning;
}

bool encodes_as(const struct npuq_dbg *dbg, struct npuq_bytes expected)
{
	struct npuq_dbg_builder *builder;
	struct npuq_dbg *again;
	bool same;

	must(npuq_dbg_builder_create(string_of(npuq_dbg_model_name(dbg)), &builder));
	for (uint32_t i = 0; i < npuq_dbg_op_count(dbg); i++)
		npuq_dbg_builder_add(builder, op_at(dbg, i));
	must(npuq_dbg_builder_finish(builder, &again));
	same = same_bytes(expected, npuq_dbg_bytes(again));
	npuq_dbg_close(again);
	return same;
}
