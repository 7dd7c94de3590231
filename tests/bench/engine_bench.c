// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* What dumping costs: while it is off, for one tensor, kept up, and from a trigger to the disk. */
#include <err.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include <npuq.h>

#include "bench.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define OPS 200
#define LISTED_LAYERS 100000
#define BRACKETS 2000000
#define STALLS 31
#define MOST_TRIGGERS 15
/* About what a dump's header takes. */
#define HEADER_SIZE 64

struct work {
	size_t size;
	unsigned int files;
};

static struct npuq_group *group;
static struct npuq_model *model;

static void must(int result)
{
	if (result < 0)
		errx(1, "%s", npuq_last_error());
}

static void register_model(void)
{
	const struct npuq_tensor_desc row = { NPUQ_DT_UINT8, NPUQ_FORMAT_ND, { 2, { 64, 64 } } };
	struct npuq_dbg_builder *builder;
	struct npuq_binding *binding;
	struct npuq_dbg *dbg;

	must(npuq_dbg_builder_create("net", &builder));
	for (int i = 0; i < OPS; i++) {
		char name[32];

		snprintf(name, sizeof(name), "block%d/conv", i);
		npuq_dbg_builder_add_kernel(builder, name, "Conv2D", &row, 1, &row, 1);
	}
	must(npuq_dbg_builder_finish(builder, &dbg));
	must(npuq_binding_create(dbg, &binding));
	must(npuq_binding_bind_file_ids(binding));
	must(npuq_model_register(group, dbg, binding, &model));
	npuq_binding_destroy(binding);
	npuq_dbg_close(dbg);
}

/* Dumps the layers with this many names that the model lacks, or with none every operator. */
static void configure(int absent_layers)
{
	FILE *file = fopen("acl.json", "w");

	if (!file)
		err(1, "acl.json");
	fputs("{\"dump\": {\"dump_path\": \"out\", \"dump_list\": [{", file);
	for (int i = 0; i < absent_layers; i++)
		fprintf(file, "%s\"block%d/norm\"", i ? ", " : "\"layer\": [", i);
	fprintf(file, "%s}]}}", absent_layers ? "]" : "");
	fclose(file);
	must(npuq_dump_configure("acl.json"));
}

static size_t files_seen;

static int count_one(const char *path, const struct stat *status, int type, struct FTW *place)
{
	files_seen += type == FTW_F;
	return 0;
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *place)
{
	return remove(path);
}

static void sync_disk(void)
{
	int fd = open(".", O_DIRECTORY);

	if (fd < 0 || syncfs(fd))
		err(1, "cannot sync");
	close(fd);
}

/* Leaves the disk idle, and checks that @files were there. */
static void clean_up(size_t files)
{
	char aside[] = "old-XXXXXX";

	must(npuq_dump_set_override(NULL));
	files_seen = 0;
	nftw("out", count_one, 16, FTW_PHYS);
	if (files_seen != files)
		errx(1, "%zu files were written, not %zu", files_seen, files);
	/* ext4 is slow to create files where many have just been removed, so those wait until the end. */
	if (files < OPS)
		nftw("out", remove_one, 16, FTW_DEPTH | FTW_PHYS);
	else if (!mkdtemp(aside) || rename("out", aside))
		err(1, "%s", aside);
	sync_disk();
}

static struct npuq_mbuf *new_tensor(size_t size)
{
	struct npuq_mbuf *mbuf;

	must(npuq_mbuf_alloc(group, size, 0, &mbuf));
	memset(npuq_mbuf_data(mbuf), 1, size);
	return mbuf;
}

static void bracket(struct npuq_run *run, uint32_t task, struct npuq_mbuf *tensor)
{
	const struct npuq_operand operands[] = { { NPUQ_INPUT, tensor }, { NPUQ_OUTPUT, tensor } };
	struct npuq_op op;

	must(npuq_op_begin(run, &(struct npuq_task){ .task = task }, operands, 2, &op));
	must(npuq_op_end(&op));
}

static double time_brackets(const struct bench_row *row, const struct bench_contender *self)
{
	struct npuq_mbuf *tensor = new_tensor(4 * KIB);
	struct npuq_run *run;
	uint64_t start;
	double ns;

	if (row->data)
		configure(LISTED_LAYERS);
	must(npuq_run_open(group, model, NULL, &run));
	start = bench_now_ns();
	for (int i = 0; i < BRACKETS / OPS; i++)
		for (uint32_t task = 0; task < OPS; task++)
			bracket(run, task, tensor);
	ns = bench_seconds_since(start) * 1e9 / BRACKETS;
	npuq_run_close(run);
	npuq_mbuf_free(tensor);
	must(npuq_dump_flush(NULL));
	clean_up(0);
	return ns;
}

static double time_two_clocks(const struct bench_row *row, const struct bench_contender *self)
{
	uint64_t start = bench_now_ns();
	struct timespec now;

	for (int i = 0; i < 2 * BRACKETS; i++)
		clock_gettime(CLOCK_MONOTONIC, &now);
	return bench_seconds_since(start) * 1e9 / BRACKETS;
}

/* Each dump's first and last bytes are its task's. */
static void mark(uint8_t *bytes, size_t size, uint32_t task)
{
	bytes[0] = bytes[size - 1] = task;
}

static int check_dump(void *size, size_t index, const struct npuq_dump *dump)
{
	const struct npuq_tensor *tensor = &dump->tensors->tensor;
	const uint8_t *bytes = tensor->data;

	if (tensor->size != *(size_t *)size || bytes[0] != dump->task_id ||
	    bytes[tensor->size - 1] != dump->task_id)
		errx(1, "the dump of %s is wrong", dump->op_name);
	return 0;
}

static void check_dumps(size_t size)
{
	struct npuq_dump_tree *tree;

	must(npuq_dump_tree_open("out", NULL, &tree));
	must(npuq_dump_tree_visit(tree, check_dump, &size));
	npuq_dump_tree_close(tree);
}

/* Stands for the operator: it writes the tensor, and takes long enough for a writer to keep up. */
static void compute(uint8_t *bytes, size_t size, uint32_t task)
{
	uint64_t until = bench_now_ns() + 200000 + size / 2;

	while (bench_now_ns() < until)
		;
	memset(bytes, (int)task, size);
}

static double time_stall(const struct bench_row *row, const struct bench_contender *self)
{
	size_t size = ((const struct work *)row->data)->size;
	struct npuq_mbuf *tensor = new_tensor(size), *copy = new_tensor(size);
	uint8_t *from = npuq_mbuf_data(tensor), *to = npuq_mbuf_data(copy);
	bool dumping = self->data;
	double stalls[STALLS];
	struct npuq_run *run;

	if (dumping)
		configure(0);
	must(npuq_run_open(group, model, NULL, &run));
	for (uint32_t task = 0; task < STALLS; task++) {
		const struct npuq_operand output = { NPUQ_OUTPUT, tensor };
		struct npuq_op op;
		uint64_t start;

		compute(from, size, task);
		start = bench_now_ns();
		if (dumping) {
			must(npuq_op_begin(run, &(struct npuq_task){ .task = task }, &output, 1,
					   &op));
			must(npuq_op_end(&op));
		} else {
			bench_keep(memcpy(to, from, size));
		}
		stalls[task] = bench_seconds_since(start) * 1e6;
	}
	npuq_run_close(run);
	must(npuq_dump_flush(NULL));
	if (dumping)
		check_dumps(size);
	clean_up(dumping ? STALLS : 0);
	npuq_mbuf_free(copy);
	npuq_mbuf_free(tensor);
	return bench_median(stalls, STALLS);
}

static double dump_steadily(const struct bench_row *row, const struct bench_contender *self)
{
	const struct work *work = row->data;
	struct npuq_mbuf *tensor = new_tensor(work->size);
	struct npuq_run *run;
	uint64_t start;
	double seconds;

	configure(0);
	must(npuq_run_open(group, model, NULL, &run));
	start = bench_now_ns();
	for (unsigned int i = 0; i < work->files; i++) {
		npuq_run_set_step(run, i / OPS);
		mark(npuq_mbuf_data(tensor), work->size, i % OPS);
		bracket(run, i % OPS, tensor);
	}
	must(npuq_dump_flush(NULL));
	seconds = bench_seconds_since(start);
	npuq_run_close(run);
	npuq_mbuf_free(tensor);
	check_dumps(work->size);
	clean_up(work->files);
	return (double)(work->files * work->size) / 1e6 / seconds;
}

static void write_file(const char *path, const void *bytes, size_t size, bool sync)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL, 0600);

	if (fd < 0 || write(fd, bytes, size) != (ssize_t)size || (sync && fsync(fd)) || close(fd))
		err(1, "%s", path);
}

/* One open, write and close for each file, under its final name, and one sync at the end. */
static double write_plainly(const struct bench_row *row, const struct bench_contender *self)
{
	const struct work *work = row->data;
	size_t size = HEADER_SIZE + work->size;
	struct npuq_mbuf *bytes = new_tensor(size);
	uint64_t start = bench_now_ns();
	double seconds;

	for (unsigned int i = 0; i < work->files; i++) {
		char path[128];
		int length = snprintf(path, sizeof(path), "out/20250101000000/0/net/0/%u", i / OPS);

		if (i % OPS == 0)
			bench_make_folders(path);
		snprintf(path + length, sizeof(path) - length,
			 "/Conv2D.block%1$u_conv.%1$u.0.%2$016u", i % OPS, i);
		write_file(path, npuq_mbuf_data(bytes), size, false);
	}
	sync_disk();
	seconds = bench_seconds_since(start);
	npuq_mbuf_free(bytes);
	clean_up(work->files);
	return (double)(work->files * work->size) / 1e6 / seconds;
}

/* From a program's own trigger inside an operator until its dump is synced and acknowledged. */
static double trigger_and_collect(const struct bench_row *row, const struct bench_contender *self)
{
	const struct npuq_collect_opts collect = { sizeof(collect), "out" };
	const struct work *work = row->data;
	const struct npuq_operand input = { NPUQ_INPUT, new_tensor(work->size) };
	double times[MOST_TRIGGERS];
	struct npuq_run *run;

	must(npuq_run_open(group, model, NULL, &run));
	for (uint32_t task = 0; task < work->files; task++) {
		struct npuq_op op;
		const struct npuq_trigger_opts trigger = { sizeof(trigger), .op = &op };
		uint64_t start;

		mark(npuq_mbuf_data(input.mbuf), work->size, task);
		must(npuq_op_begin(run, &(struct npuq_task){ .task = task }, &input, 1, &op));
		start = bench_now_ns();
		must(npuq_trigger(group, &trigger));
		must(npuq_collect(group, &collect, 0, NULL));
		times[task] = bench_seconds_since(start) * 1e3;
		must(npuq_op_end(&op));
	}
	npuq_run_close(run);
	npuq_mbuf_free(input.mbuf);
	check_dumps(work->size);
	clean_up(work->files);
	return bench_median(times, work->files);
}

/* One open, write, fsync and close for each file. Only a sync of the folder promises its name too. */
static double write_and_sync(const struct bench_row *row, const struct bench_contender *self)
{
	const struct work *work = row->data;
	struct npuq_mbuf *bytes = new_tensor(work->size);
	double times[MOST_TRIGGERS];
	int folder;

	bench_make_folders("out");
	folder = open("out", O_DIRECTORY);
	if (folder < 0)
		err(1, "out");
	for (unsigned int i = 0; i < work->files; i++) {
		uint64_t start = bench_now_ns();
		char path[32];

		snprintf(path, sizeof(path), "out/%u", i);
		write_file(path, npuq_mbuf_data(bytes), work->size, true);
		if (self->data && fsync(folder))
			err(1, "out");
		times[i] = bench_seconds_since(start) * 1e3;
	}
	close(folder);
	npuq_mbuf_free(bytes);
	clean_up(work->files);
	return bench_median(times, work->files);
}

static void run_bracket_row(const char *name, const char *title, bool listed)
{
	bench_run(&(struct bench_row){
		name, title, "ns", .lower_is_better = true, .target = 1,
		.data = listed ? name : NULL,
		.contenders = { { "npuq", time_brackets }, { "two-clocks", time_two_clocks } } });
}

static void run_stall_row(const char *name, const char *title, size_t size)
{
	bench_run(&(struct bench_row){
		name, title, "us", .lower_is_better = true, .target = 1.2,
		.data = &(struct work){ size },
		.contenders = { { "npuq", time_stall, name }, { "memcpy", time_stall } } });
}

static void run_steady_row(const char *name, const char *title, struct work work)
{
	bench_run(&(struct bench_row){
		name, title, "MB/s", .target = 0.9, .rounds = 7, .data = &work,
		.contenders = { { "npuq", dump_steadily }, { "write", write_plainly } } });
}

static void run_trigger_row(const char *name, const char *title, struct work work)
{
	bench_run(&(struct bench_row){
		name, title, "ms", .lower_is_better = true, .rounds = 7, .data = &work,
		.contenders = { { "npuq", trigger_and_collect },
				{ "fsync", write_and_sync },
				{ "fsync-folder", write_and_sync, name } } });
}

int main(int argc, char **argv)
{
	char name[32];

	bench_init(argc, argv);
	if (chdir(getenv("TMPDIR") ?: "/tmp") ||
	    !mkdtemp(memcpy(name, "engine-XXXXXX", sizeof("engine-XXXXXX"))) || chdir(name))
		err(1, "cannot make a scratch folder");
	must(npuq_group_open(name, NULL, &group));
	must(npuq_group_remove(name));
	register_model();

	run_bracket_row("off", "Begin and end, with dumps off", false);
	run_bracket_row("unselected", "Begin and end, not among 100,000 listed layers", true);
	run_stall_row("stall-4k", "The caller's stall for a dumped tensor of 4 KiB", 4 * KIB);
	run_stall_row("stall-1m", "The same for 1 MiB", MIB);
	run_stall_row("stall-16m", "The same for 16 MiB", 16 * MIB);
	run_steady_row("steady-4k", "Dumping 2,000 tensors of 4 KiB, until they are on disk",
		       (struct work){ 4 * KIB, 2000 });
	run_steady_row("steady-16m", "The same for 40 of 16 MiB", (struct work){ 16 * MIB, 40 });
	run_trigger_row("trigger-4k", "A trigger on a tensor of 4 KiB, until its dump is on disk",
			(struct work){ 4 * KIB, MOST_TRIGGERS });
	run_trigger_row("trigger-1m", "The same for 1 MiB", (struct work){ MIB, MOST_TRIGGERS });
	run_trigger_row("trigger-10m", "The same for 10 MiB", (struct work){ 10 * MIB, 5 });

	npuq_model_close(model);
	npuq_group_close(group);
	return chdir("..") || nftw(name, remove_one, 16, FTW_DEPTH | FTW_PHYS);
}
