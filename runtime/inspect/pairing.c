// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stdlib.h>
#include <string.h>

#include "common/array.h"
#include "inspect/pairing.h"

/* A file, or an output, as the pairing sees it. The n-th with a key pairs with the other's n-th. */
struct item {
	struct npuq_tree_file *file;
	const char *name;
	uint32_t original_index;
	/* Its place in the order of execution. */
	size_t position;
	struct npuq_op_run *run;
	uint32_t output;
};

typedef array_of(struct item) item_array;

static int order_keys(const struct npuq_pairing *pairing, const struct item *a,
		      const struct item *b)
{
	const struct npuq_dump_entry *left = &a->file->entry, *right = &b->file->entry;
	int order = strcmp(a->name, b->name) ?: ORDER(a->original_index, b->original_index);

	/* Two files that were named outright pair whatever they are called. */
	if (pairing->trees[0]->single_file && pairing->trees[1]->single_file)
		return ORDER(a->original_index, b->original_index);
	if (!order && pairing->by_step)
		order = ORDER(left->step, right->step);
	if (!order && pairing->by_device)
		order = ORDER(left->device, right->device);
	if (!order && pairing->by_model)
		order = strcmp(left->model, right->model);
	return order ?: strcmp(a->file->fields.slice, b->file->fields.slice);
}

static int by_key_then_position(const void *left, const void *right, void *pairing)
{
	const struct item *a = left, *b = right;

	return order_keys(pairing, a, b) ?: ORDER(a->position, b->position);
}

static void sort_items(struct npuq_pairing *pairing, item_array *items)
{
	if (items->count)
		qsort_r(items->items, items->count, sizeof(*items->items), by_key_then_position,
			pairing);
}

/* Has @list give each side's items, sorted, and calls @join for each pair, until one fails. */
static int pair_items(struct npuq_pairing *pairing,
		      int (*list)(struct npuq_pairing *pairing, enum npuq_tree_side side,
				  item_array *items),
		      int (*join)(struct npuq_pairing *pairing, const struct item *tested,
				  const struct item *reference))
{
	item_array tested = {}, reference = {};
	int ret;

	ret = list(pairing, NPUQ_TESTED, &tested);
	if (!ret)
		ret = list(pairing, NPUQ_REFERENCE, &reference);
	for (size_t i = 0, j = 0; i < tested.count && j < reference.count && !ret;) {
		int order = order_keys(pairing, &tested.items[i], &reference.items[j]);

		if (!order)
			ret = join(pairing, &tested.items[i], &reference.items[j]);
		i += order <= 0;
		j += order >= 0;
	}
	array_free(&tested);
	array_free(&reference);
	return ret;
}

static void choose_keys(struct npuq_pairing *pairing)
{
	bool device[2] = {}, model[2] = {}, step[2] = {};

	for (size_t side = 0; side < 2; side++) {
		for (size_t i = 0; i < pairing->trees[side]->files.count; i++) {
			const struct npuq_dump_entry *entry =
				&pairing->trees[side]->files.items[i]->entry;

			device[side] |= entry->device >= 0;
			model[side] |= *entry->model != '\0';
			step[side] |= entry->step >= 0;
		}
	}
	pairing->by_device = device[0] && device[1];
	pairing->by_model = model[0] && model[1];
	pairing->by_step = step[0] && step[1];
}

/* Whether @file is one more tensor of @run, which has its key. */
static bool continues_run(const struct npuq_op_run *run, const struct npuq_tree_file *file)
{
	const struct npuq_name_fields *fields = &file->fields, *first = &run->files[0]->fields;

	if (!fields->npy || !first->npy || (fields->has_ids && fields->time != first->time))
		return false;
	for (size_t i = 0; i < run->file_count; i++)
		if (run->files[i]->fields.role == fields->role &&
		    run->files[i]->fields.index == fields->index)
			return false;
	return true;
}

/* Whether @file, which has @run's key, was exported from it. It then sorts after the dump. */
static bool is_export_of(const struct npuq_op_run *run, const struct npuq_tree_file *file)
{
	const struct npuq_name_fields *fields = &file->fields, *first = &run->files[0]->fields;

	return fields->npy && !first->npy && fields->has_ids && fields->time == first->time;
}

/* Leaves one item for each run. */
static int gather_runs(struct npuq_pairing *pairing, enum npuq_tree_side side, item_array *items)
{
	size_t total = pairing->trees[side]->files.count, kept = 0;
	struct npuq_tree_file **files = npuq_arena_alloc(&pairing->arena, total, sizeof(void *));
	struct npuq_op_run **order = npuq_arena_alloc(&pairing->arena, total, sizeof(void *));
	struct npuq_op_run *runs = npuq_arena_alloc(&pairing->arena, total, sizeof(*runs));

	if (!files || !order || !runs)
		return npuq_fail_nomem();
	for (size_t i = 0; i < items->count; i++) {
		struct item item = items->items[i];
		bool same_key = kept && item.file->fields.npy &&
				!order_keys(pairing, &items->items[kept - 1], &item);

		files[i] = item.file;
		if (same_key && is_export_of(&runs[kept - 1], item.file))
			continue;
		if (same_key && continues_run(&runs[kept - 1], item.file)) {
			runs[kept - 1].file_count++;
			continue;
		}
		runs[kept] = (struct npuq_op_run){ .files = &files[i], .file_count = 1 };
		order[item.position] = item.run = &runs[kept];
		items->items[kept++] = item;
	}
	items->count = kept;
	pairing->runs[side] = order;
	for (size_t i = 0; i < total; i++)
		if (order[i])
			order[pairing->counts[side]++] = order[i];
	return 0;
}

static int list_runs(struct npuq_pairing *pairing, enum npuq_tree_side side, item_array *items)
{
	const struct npuq_dump_tree *tree = pairing->trees[side];
	int ret = 0;

	for (size_t i = 0; i < tree->files.count && !ret; i++) {
		struct npuq_tree_file *file = tree->files.items[i];

		if (strcmp(file->entry.op_type, NPUQ_OVERFLOW_OP_TYPE) != 0)
			ret = array_push(items, (struct item){ .file = file,
							       .name = file->entry.op_name,
							       .position = i });
	}
	if (ret)
		return ret;
	sort_items(pairing, items);
	return gather_runs(pairing, side, items);
}

static int join_namesakes(struct npuq_pairing *pairing, const struct item *tested,
			  const struct item *reference)
{
	tested->run->namesake = reference->run;
	return 0;
}

int npuq_pair_by_name(struct npuq_pairing *pairing)
{
	choose_keys(pairing);
	return pair_items(pairing, list_runs, join_namesakes);
}

bool npuq_same_origin(const struct npuq_dump_tensor *a, const struct npuq_dump_tensor *b,
		      const char *op_name)
{
	return !strcmp(*a->original_name ? a->original_name : op_name,
		       *b->original_name ? b->original_name : op_name);
}

/* An output that records no original is its own. */
static int list_outputs(struct npuq_pairing *pairing, const struct npuq_dump *dump,
			struct item item, item_array *items)
{
	int ret = 0;

	for (size_t i = 0; i < dump->tensor_count && !ret; i++) {
		const struct npuq_dump_tensor *each = &dump->tensors[i];
		const char *given =
			*each->original_name ? each->original_name : item.file->entry.op_name;
		char *name;

		if (each->role != NPUQ_OUTPUT)
			continue;
		name = npuq_arena_text(&pairing->arena, given, strlen(given));
		if (!name)
			return npuq_fail_nomem();
		npuq_dump_sanitise(name);
		item.name = name;
		item.output = each->index;
		item.original_index = *each->original_name && each->original_index <= INT32_MAX ?
					      each->original_index :
					      each->index;
		ret = array_push(items, item);
	}
	return ret;
}

static int list_unsettled(struct npuq_pairing *pairing, enum npuq_tree_side side, item_array *items)
{
	int ret = 0;

	for (size_t i = 0; i < pairing->counts[side]; i++) {
		struct npuq_op_run *run = pairing->runs[side][i];

		for (size_t j = 0; j < run->file_count && !run->settled && !ret; j++) {
			struct item item = { .file = run->files[j], .position = i, .run = run };
			struct npuq_dump *dump = npuq_tree_read(pairing->trees[side], item.file);

			if (dump)
				ret = list_outputs(pairing, dump, item, items);
			npuq_dump_close(dump);
		}
	}
	sort_items(pairing, items);
	return ret;
}

static int join_outputs(struct npuq_pairing *pairing, const struct item *tested,
			const struct item *reference)
{
	struct npuq_output_pair pair = { tested->run->output_pairs, tested->output, reference->run,
					 reference->output };

	tested->run->output_pairs = npuq_arena_copy(&pairing->arena, &pair, sizeof(pair));
	reference->run->settled = true;
	reference->run->paired_by_output = true;
	return tested->run->output_pairs ? 0 : npuq_fail_nomem();
}

int npuq_pair_by_original_name(struct npuq_pairing *pairing)
{
	return pair_items(pairing, list_unsettled, join_outputs);
}
