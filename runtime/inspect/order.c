// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* From the files that a walk found to each operator's run, once and in the order of execution. */
#include <string.h>

#include "common/text.h"
#include "inspect/tree.h"

/* Names without a time go by step and then by number, so that op2 comes before op10. */
static int by_execution(const void *left, const void *right)
{
	const struct npuq_tree_file *a = *(struct npuq_tree_file *const *)left;
	const struct npuq_tree_file *b = *(struct npuq_tree_file *const *)right;

	if (a->fields.time != b->fields.time)
		return ORDER(a->fields.time, b->fields.time);
	if (a->entry.step != b->entry.step)
		return ORDER(a->entry.step, b->entry.step);
	if (a->fields.task_id != b->fields.task_id)
		return ORDER(a->fields.task_id, b->fields.task_id);
	if (a->entry.path == b->entry.path)
		return ORDER(a->position, b->position);
	return strverscmp(a->entry.path, b->entry.path);
}

static struct npuq_text folder_of(const struct npuq_tree_file *file)
{
	return (struct npuq_text){ file->entry.path,
				   basename(file->entry.path) - file->entry.path };
}

/* Gives each of MindSpore's arrays the time of the first of its operator's run. */
static int share_times(struct npuq_dump_tree *tree)
{
	struct npuq_run_counter counter = {};
	array_of(uint64_t) times = {};
	int ret = 0;

	for (size_t i = 0; !ret && i < tree->files.count; i++) {
		struct npuq_tree_file *file = tree->files.items[i];
		struct npuq_name_fields *fields = &file->fields;
		uint32_t run;

		if (!fields->own_time)
			continue;
		ret = npuq_run_counter_add(&counter, folder_of(file), fields->op_name, fields->role,
					   fields->index, &run);
		if (!ret && run == times.count)
			ret = array_push(&times, fields->time);
		if (!ret)
			fields->time = times.items[run];
	}
	if (times.count)
		array_sort(&tree->files, by_execution);
	array_free(&times);
	npuq_run_counter_free(&counter);
	return ret;
}

/* An array that was exported from a dump repeats it, wherever in the tree it was put. */
static bool is_export(const struct npuq_tree_file *file)
{
	return file->fields.npy && file->fields.has_ids && !file->fields.own_time;
}

/* So do a step's statistics that MindSpore has written beside the arrays. */
static bool is_summary(const struct npuq_tree_file *file)
{
	return file->run_file && file->run_file->content == NPUQ_HOLDS_STEP_TABLE;
}

static const char *key_of(struct npuq_arena *arena, const struct npuq_tree_file *file)
{
	struct npuq_text folder = folder_of(file);
	size_t room = folder.length + strlen(file->fields.op_name) + NPUQ_STAMP_SIZE;
	char *key = arena_new(arena, char, room);

	if (key && (is_summary(file) || file->fields.own_time))
		snprintf(key, room, "%.*s/%s", (int)folder.length, folder.data,
			 file->fields.op_name);
	else if (key)
		snprintf(key, room, "%s.%llu", file->fields.op_name,
			 (unsigned long long)file->fields.time);
	return key;
}

static bool may_be_repeated(const struct npuq_tree_file *file)
{
	return !file->run_file && file->fields.has_ids && !is_export(file) && !file->fields.csv;
}

static int drop_repeats(struct npuq_dump_tree *tree)
{
	struct npuq_table originals = {};
	struct npuq_arena keys = {};
	size_t suspects = 0, kept = 0;
	int ret = 0;

	for (size_t i = 0; i < tree->files.count; i++)
		suspects += is_export(tree->files.items[i]) || is_summary(tree->files.items[i]);
	if (!suspects || suspects == tree->files.count)
		return 0;
	for (size_t i = 0; !ret && i < tree->files.count; i++) {
		const struct npuq_tree_file *file = tree->files.items[i];
		const char *key = may_be_repeated(file) ? key_of(&keys, file) : "";

		ret = key ? npuq_table_add(&originals, text_of(key), 0) : -ENOMEM;
	}
	if (!ret)
		ret = npuq_table_link(&originals);
	for (size_t i = 0; !ret && i < tree->files.count; i++) {
		struct npuq_tree_file *file = tree->files.items[i];

		if (is_export(file) || is_summary(file)) {
			const char *key = key_of(&keys, file);

			ret = key ? 0 : -ENOMEM;
			if (key && npuq_table_next(&originals, text_of(key), NULL))
				continue;
		}
		tree->files.items[kept++] = file;
	}
	tree->files.count = kept;
	npuq_table_free(&originals);
	npuq_arena_free(&keys);
	return ret;
}

int npuq_tree_put_in_order(struct npuq_dump_tree *tree)
{
	int ret = drop_repeats(tree);

	array_sort(&tree->files, by_execution);
	return ret ? ret : share_times(tree);
}
