// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "dumper/dumper_helpers.h"

void configure(const char *settings)
{
	must(npuq_dump_configure(save_acl_json(settings)));
}

struct npuq_run *open_model(struct npuq_group *group, const char *name, const char *const *names,
			    const struct npuq_run_opts *opts)
{
	const struct npuq_dbg_tensor work = {
		NPUQ_DT_FLOAT16,
		NPUQ_FORMAT_ND,
		NPUQ_SHAPE(VALUES),
		TENSOR_SIZE,
		NPUQ_ADDRESS_WORK,
		.original = { .format = NPUQ_FORMAT_ND, .shape = NPUQ_SHAPE(4, 8) },
	};
	struct npuq_dbg_tensor input = work;
	struct npuq_dbg_builder *builder;
	struct npuq_binding *binding;
	struct npuq_model *model;
	struct npuq_dbg *dbg;
	struct npuq_run *run;

	input.address_type = NPUQ_ADDRESS_MODEL_IO;
	must(npuq_dbg_builder_create(name, &builder));
	for (uint32_t i = 0; names[i]; i++)
		must(npuq_dbg_builder_add(builder, &(struct npuq_dbg_op){
							   .name = { names[i], strlen(names[i]) },
							   .type = NPUQ_TEXT("Op"),
							   .task_id = i,
							   .inputs = i ? &work : &input,
							   .input_count = 1,
							   .outputs = &work,
							   .output_count = 1,
						   }));
	must(npuq_dbg_builder_finish(builder, &dbg));
	must(npuq_binding_create(dbg, &binding));
	must(npuq_binding_bind_file_ids(binding));
	must(npuq_model_register(group, dbg, binding, &model));
	must(npuq_run_open(group, model, opts, &run));
	npuq_model_close(model);
	npuq_binding_destroy(binding);
	npuq_dbg_close(dbg);
	return run;
}

struct npuq_run *open_net(struct npuq_group *group, const struct npuq_run_opts *opts)
{
	return open_model(group, "net", (const char *const[]){ "a", "b", "c", NULL }, opts);
}

struct npuq_op begin_on(struct npuq_run *run, uint32_t task, const void *input, const void *output,
			size_t size)
{
	const struct npuq_operand operands[] = {
		{ NPUQ_INPUT, .size = size, .pointer = input },
		{ NPUQ_OUTPUT, .size = size, .pointer = output },
	};
	struct npuq_op op;

	must(npuq_op_begin(run, &(struct npuq_task){ .task = task }, operands, 2, &op));
	return op;
}

void run_steps(struct npuq_run *run, uint64_t first, uint64_t last)
{
	static const uint16_t input[VALUES] = { 0x3c00 }, output[VALUES] = { 0x4000, 0xc200 };

	for (uint64_t step = first; step <= last; step++) {
		npuq_run_set_step(run, step);
		for (uint32_t task = 0; task < 3; task++) {
			struct npuq_op op = begin_on(run, task, input, output, TENSOR_SIZE);

			must(npuq_op_end(&op));
		}
	}
}

const char *dumps_in(const char *folder)
{
	struct npuq_dump_tree *tree;
	const char *all = "";
	int ret;

	must(npuq_dump_flush(NULL));
	ret = npuq_dump_tree_open(folder, NULL, &tree);
	if (ret == -ENOENT)
		return all;
	must(ret);
	for (size_t i = 0; i < npuq_dump_tree_count(tree); i++) {
		const struct npuq_dump_entry *entry = npuq_dump_tree_entry(tree, i);

		all = textf("%s%s%" PRId64 ":%s", all, i ? " " : "", entry->step, entry->op_name);
	}
	npuq_dump_tree_close(tree);
	return all;
}

const char *only_file(const char *pattern)
{
	const char *path = NULL;
	glob_t found;

	if (!glob(pattern, 0, NULL, &found) && found.gl_pathc == 1)
		path = textf("%s", found.gl_pathv[0]);
	globfree(&found);
	return path;
}

const struct npuq_dump *dump_at(const char *pattern)
{
	static struct npuq_dump *dump;
	const char *path;

	must(npuq_dump_flush(NULL));
	path = only_file(pattern);
	if (!path)
		give_up(__FILE__, __LINE__, pattern, -ENOENT);
	npuq_dump_close(dump);
	must(npuq_dump_open(path, &dump));
	return dump;
}

const char *contents_of(const char *path)
{
	require(path && !access(path, R_OK));
	return text_of_file(path);
}

struct npuq_dump_counters flush_counters(void)
{
	struct npuq_dump_counters counters = { sizeof(counters) };

	must(npuq_dump_flush(&counters));
	return counters;
}

void dump_steps(struct npuq_run *run, uint64_t first, uint64_t last, size_t size)
{
	uint8_t *buffer = malloc(size);

	for (uint64_t step = first; step <= last; step++) {
		struct npuq_op op;

		npuq_run_set_step(run, step);
		op = begin_on(run, 1, NULL, buffer, size);
		fill_pattern(buffer, size, step);
		must(npuq_op_end(&op));
	}
	free(buffer);
}

static int check_dump(void *tree, size_t index, const struct npuq_dump *dump)
{
	const struct npuq_tensor *tensor = &dump->tensors->tensor;

	require(has_pattern(tensor->data, tensor->size, npuq_dump_tree_entry(tree, index)->step));
	return 0;
}

size_t count_right_dumps(void)
{
	struct npuq_dump_tree *tree;
	size_t count;

	must(npuq_dump_tree_open("out", NULL, &tree));
	must(npuq_dump_tree_visit(tree, check_dump, tree));
	count = npuq_dump_tree_count(tree);
	npuq_dump_tree_close(tree);
	return count;
}

static bool write_line(const char *path, const char *line)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC);
	bool written = fd >= 0 && write(fd, line, strlen(line)) > 0;

	close(fd);
	return written;
}

bool mount_small_disk(const char *folder, const char *options)
{
	const char *uid = textf("%1$u %1$u 1", geteuid()), *gid = textf("%1$u %1$u 1", getegid());

	if (unshare(CLONE_NEWNS) &&
	    (unshare(CLONE_NEWNS | CLONE_NEWUSER) || !write_line("/proc/self/setgroups", "deny") ||
	     !write_line("/proc/self/uid_map", uid) || !write_line("/proc/self/gid_map", gid)))
		return false;
	return !mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) && !mkdir(folder, 0700) &&
	       !mount("small", folder, "tmpfs", 0, options);
}
