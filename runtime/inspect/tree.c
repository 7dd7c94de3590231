// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* An open tree of dumps: reading its files, and telling of problems and progress. */
#include <stdlib.h>

#include "common/parallel.h"
#include "inspect/tree.h"

void npuq_dump_tree_close(struct npuq_dump_tree *tree)
{
	if (!tree)
		return;
	pthread_mutex_destroy(&tree->lock);
	for (size_t i = 0; i < tree->run_files.count; i++)
		npuq_run_file_close(tree->run_files.items[i]);
	array_free(&tree->run_files);
	npuq_arena_free(&tree->arena);
	array_free(&tree->files);
	free(tree);
}

size_t npuq_dump_tree_count(const struct npuq_dump_tree *tree)
{
	return tree->files.count;
}

const struct npuq_dump_entry *npuq_dump_tree_entry(const struct npuq_dump_tree *tree, size_t index)
{
	return &tree->files.items[index]->entry;
}

size_t npuq_dump_tree_problems(const struct npuq_dump_tree *tree)
{
	return tree->problems;
}

bool npuq_dump_tree_hint_matched(const struct npuq_dump_tree *tree, size_t index)
{
	return tree->hints_matched[index];
}

void npuq_tree_report(struct npuq_dump_tree *tree, struct npuq_tree_file *file)
{
	pthread_mutex_lock(&tree->lock);
	if (!file || !file->failed) {
		tree->problems++;
		if (tree->opts.problem)
			tree->opts.problem(tree->opts.context, npuq_last_error());
	}
	if (file)
		file->failed = true;
	pthread_mutex_unlock(&tree->lock);
}

struct npuq_dump *npuq_tree_read(struct npuq_dump_tree *tree, struct npuq_tree_file *file)
{
	struct npuq_reader *reader;
	int ret = file->run_file ? npuq_run_file_read(file->run_file, file->position, &file->fields,
						      &reader) :
				   npuq_reader_open(file->entry.path, &file->fields, &reader);

	if (!ret) {
		if (!npuq_tree_complete(tree, file, reader))
			return &reader->dump;
		npuq_dump_close(&reader->dump);
	}
	npuq_tree_report(tree, file);
	return NULL;
}

void npuq_progress_step(struct npuq_progress *progress)
{
	struct npuq_dump_tree *tree = progress->tree;

	if (!tree->opts.progress)
		return;
	pthread_mutex_lock(&tree->lock);
	tree->opts.progress(tree->opts.context, ++progress->done, progress->total);
	pthread_mutex_unlock(&tree->lock);
}

struct visit {
	struct npuq_progress progress;
	int (*visit)(void *context, size_t index, const struct npuq_dump *dump);
	void *context;
};

static void visit_file(void *context, size_t index)
{
	struct visit *visit = context;
	struct npuq_dump_tree *tree = visit->progress.tree;
	struct npuq_tree_file *file = tree->files.items[index];
	struct npuq_dump *dump = npuq_tree_read(tree, file);

	if (dump && visit->visit(visit->context, index, dump)) {
		(void)npuq_fail_in(-EIO, file->entry.path);
		npuq_tree_report(tree, file);
	}
	npuq_dump_close(dump);
	npuq_progress_step(&visit->progress);
}

int npuq_dump_tree_visit(struct npuq_dump_tree *tree,
			 int (*visit)(void *context, size_t index, const struct npuq_dump *dump),
			 void *context)
{
	struct visit each = { { tree, tree->files.count }, visit, context };
	size_t problems;

	npuq_parallel(tree->files.count, NPUQ_ALL_CORES, visit_file, &each);
	problems = tree->problems;
	if (problems)
		return npuq_fail(-EIO, "%zu %s could not be processed", problems,
				 problems == 1 ? "file" : "files");
	return 0;
}
