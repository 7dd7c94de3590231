// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Debug info beside protobuf-c, and beside itself at other sizes.
 *
 * Encoding runs from descriptions in memory to bytes. Decoding runs from bytes to a visit of every
 * operator, and frees what it made. Both of npuq's figures include checking the whole file and
 * building its three indexes, which protobuf-c does not do.
 */
#include <err.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench.h"
#include "dbg/workload.h"

#define OPS_PER_ROUND 100000
#define LOOKUPS 1000000

/* Made when first needed. */
struct workload {
	size_t count;
	struct npuq_dbg_op *ops;
	uint64_t digest;
	struct npuq_dbg *dbg;
	Peer__Table *table;
	uint8_t *packed;
	size_t packed_size;
};

struct om_file {
	uint32_t op_count;
	uint64_t weight_size;
	char path[PATH_MAX];
};

static struct workload small = { 100 }, large = { 100000 }, huge = { 1000000 };
static struct om_file light = { 2000, 4 << 10 }, heavy = { 2000, 8ULL << 30 };
static struct om_file wide = { 200000, 4 << 10 };

static void expect(bool right, const char *what)
{
	if (!right)
		errx(1, "wrong %s", what);
}

static struct npuq_dbg *encode(const struct workload *work)
{
	struct npuq_dbg_builder *builder;
	struct npuq_dbg *dbg;

	must(npuq_dbg_builder_create("bench", &builder));
	for (size_t i = 0; i < work->count; i++)
		npuq_dbg_builder_add(builder, &work->ops[i]);
	must(npuq_dbg_builder_finish(builder, &dbg));
	return dbg;
}

static void decode(const struct workload *work, struct npuq_bytes bytes)
{
	struct npuq_dbg *dbg;
	uint64_t digest = 0;

	must(npuq_dbg_open_bytes(bytes, &dbg));
	for (uint32_t i = 0; i < npuq_dbg_op_count(dbg); i++) {
		struct npuq_dbg_op *op;

		must(npuq_dbg_op_read(dbg, i, &op));
		digest += digest_op(op);
		npuq_dbg_op_free(op);
	}
	npuq_dbg_close(dbg);
	expect(digest == work->digest, "operators");
}

static uint8_t *pack(const struct workload *work, size_t *size)
{
	uint8_t *packed = malloc(peer__table__get_packed_size(work->table));

	expect(packed, "allocation");
	*size = peer__table__pack(work->table, packed);
	return packed;
}

static void unpack(const struct workload *work, const uint8_t *packed, size_t size)
{
	Peer__Table *table = peer__table__unpack(NULL, size, packed);

	expect(table && digest_table(table) == work->digest, "messages");
	peer__table__free_unpacked(table, NULL);
}

static struct workload *our_work(const struct bench_contender *self)
{
	struct workload *work = (struct workload *)self->data;

	if (work->ops)
		return work;
	work->ops = make_ops(work->count);
	for (size_t i = 0; i < work->count; i++)
		work->digest += digest_op(&work->ops[i]);
	work->dbg = encode(work);
	return work;
}

static struct workload *peer_work(const struct bench_contender *self)
{
	struct workload *work = our_work(self);

	if (!work->table) {
		work->table = make_table(work->ops, work->count);
		work->packed = pack(work, &work->packed_size);
	}
	return work;
}

static size_t repeats_for(const struct workload *work)
{
	return MAX(OPS_PER_ROUND / work->count, 1);
}

static double ns_per_op(const struct workload *work, uint64_t start)
{
	return (double)(bench_now_ns() - start) / (double)(repeats_for(work) * work->count);
}

static double time_encode(const struct bench_row *row, const struct bench_contender *self)
{
	const struct workload *work = our_work(self);
	uint64_t start = bench_now_ns();
	struct npuq_dbg *dbg = encode(work);
	double figure;

	for (size_t i = 1; i < repeats_for(work); i++)
		npuq_dbg_close(encode(work));
	figure = ns_per_op(work, start);
	decode(work, npuq_dbg_bytes(dbg));
	npuq_dbg_close(dbg);
	return figure;
}

static double time_pack(const struct bench_row *row, const struct bench_contender *self)
{
	const struct workload *work = peer_work(self);
	uint64_t start = bench_now_ns();
	size_t size;
	uint8_t *packed = pack(work, &size);
	double figure;

	for (size_t i = 1; i < repeats_for(work); i++)
		free(pack(work, &size));
	figure = ns_per_op(work, start);
	unpack(work, packed, size);
	free(packed);
	return figure;
}

static double time_decode(const struct bench_row *row, const struct bench_contender *self)
{
	const struct workload *work = our_work(self);
	uint64_t start = bench_now_ns();

	for (size_t i = 0; i < repeats_for(work); i++)
		decode(work, npuq_dbg_bytes(work->dbg));
	return ns_per_op(work, start);
}

static double time_unpack(const struct bench_row *row, const struct bench_contender *self)
{
	const struct workload *work = peer_work(self);
	uint64_t start = bench_now_ns();

	for (size_t i = 0; i < repeats_for(work); i++)
		unpack(work, work->packed, work->packed_size);
	return ns_per_op(work, start);
}

/* Tasks come in order, as they do when a model runs. */
static double time_lookup(const struct bench_row *row, const struct bench_contender *self)
{
	const struct workload *work = our_work(self);
	struct npuq_binding *binding;
	uint64_t start, elapsed;

	must(npuq_binding_create(work->dbg, &binding));
	for (uint32_t op = 0; op < work->count; op++)
		must(npuq_binding_bind(binding, 61 + op % 2, 1000 + op, op));
	start = bench_now_ns();
	for (size_t done = 0; done < LOOKUPS; done += work->count)
		for (uint32_t op = 0; op < work->count; op++)
			expect(npuq_binding_lookup(binding, 61 + op % 2, 1000 + op) == op,
			       "binding");
	elapsed = bench_now_ns() - start;
	npuq_binding_destroy(binding);
	return (double)elapsed / LOOKUPS;
}

static double time_find_name(const struct bench_row *row, const struct bench_contender *self)
{
	const struct workload *work = our_work(self);
	uint64_t start = bench_now_ns();

	for (size_t done = 0; done < LOOKUPS; done += work->count) {
		for (uint32_t op = 0, found; op < work->count; op++) {
			size_t count =
				npuq_dbg_find_name(work->dbg, work->ops[op].name.data, &found, 1);

			expect(count == 1 && found == op, "operator");
		}
	}
	return (double)(bench_now_ns() - start) / LOOKUPS;
}

/* Runs npuq dbg build. Returns the seconds that it took. */
static double build_om(const struct bench_contender *self, struct rusage *usage)
{
	struct om_file *om = (struct om_file *)self->data;
	const char *folder = getenv("TMPDIR") ?: "/tmp";
	char output[PATH_MAX];
	char *argv[] = { "npuq", "dbg", "build", om->path, "-o", output, NULL };
	struct npuq_dbg *dbg;
	uint64_t start;
	double seconds;
	int status;
	pid_t pid;

	snprintf(output, sizeof(output), "%s/built.dbg", folder);
	if (!om->path[0]) {
		snprintf(om->path, sizeof(om->path), "%s/%s.om", folder, self->name);
		write_om(om->path, om->op_count, om->weight_size);
	}
	start = bench_now_ns();
	if (posix_spawnp(&pid, argv[0], NULL, NULL, argv, environ) ||
	    wait4(pid, &status, 0, usage) != pid || status)
		errx(1, "npuq dbg build failed");
	seconds = bench_seconds_since(start);
	must(npuq_dbg_open(output, &dbg));
	expect(npuq_dbg_op_count(dbg) == om->op_count, "task count");
	npuq_dbg_close(dbg);
	unlink(output);
	return seconds;
}

static double time_om(const struct bench_row *row, const struct bench_contender *self)
{
	const struct om_file *om = self->data;
	struct rusage usage;

	return build_om(self, &usage) * 1e9 / om->op_count;
}

static double om_memory(const struct bench_row *row, const struct bench_contender *self)
{
	struct rusage usage;

	build_om(self, &usage);
	return (double)usage.ru_maxrss / 1024;
}

#define COST(row_name, row_title, row_unit, most, ...)                                           \
	{                                                                                        \
		.name = row_name, .title = row_title, .unit = row_unit, .lower_is_better = true, \
		.target = most, .rounds = 7, .contenders = {                                     \
			__VA_ARGS__                                                              \
		}                                                                                \
	}

/* Memory goes first: a child's peak starts from this process's. */
static const struct bench_row rows[] = {
	COST("om-memory", "npuq dbg build, 2,000 operators: 8 GiB of weights against 4 KiB", "MiB",
	     1.2, { "heavy", om_memory, &heavy }, { "light", om_memory, &light }),
	COST("om-time", "npuq dbg build, 2,000 operators: 8 GiB of weights against 4 KiB", "ns/op",
	     1.2, { "heavy", time_om, &heavy }, { "light", time_om, &light }),
	COST("om-scale", "npuq dbg build: 200,000 operators against 2,000", "ns/op", 1.5,
	     { "wide", time_om, &wide }, { "light", time_om, &light }),
	COST("encode-small", "Encode 100 operators", "ns/op", 0.5, { "npuq", time_encode, &small },
	     { "protobuf-c", time_pack, &small }),
	COST("decode-small", "Decode 100 operators", "ns/op", 0.5, { "npuq", time_decode, &small },
	     { "protobuf-c", time_unpack, &small }),
	COST("encode", "Encode 100,000 operators", "ns/op", 0.5, { "npuq", time_encode, &large },
	     { "protobuf-c", time_pack, &large }),
	COST("decode", "Decode 100,000 operators", "ns/op", 0.5, { "npuq", time_decode, &large },
	     { "protobuf-c", time_unpack, &large }),
	COST("encode-scale", "Encode 1,000,000 operators against 100,000", "ns/op", 1.5,
	     { "1000000", time_encode, &huge }, { "100000", time_encode, &large }),
	COST("decode-scale", "Decode 1,000,000 operators against 100,000", "ns/op", 1.5,
	     { "1000000", time_decode, &huge }, { "100000", time_decode, &large }),
	COST("lookup", "Look up a bound id among 100 operators, and 100,000", "ns", 0,
	     { "100", time_lookup, &small }, { "100000", time_lookup, &large, true }),
	COST("find-name", "Find a name among 100 operators, and 100,000", "ns", 0,
	     { "100", time_find_name, &small }, { "100000", time_find_name, &large, true }),
};

int main(int argc, char **argv)
{
	bench_init(argc, argv);
	for (size_t i = 0; i < sizeof(rows) / sizeof(rows[0]); i++)
		bench_run(&rows[i]);
	return 0;
}
