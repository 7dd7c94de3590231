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
	bool renamed;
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

static bool is_of_newest_run(const struct npuq_pairing *pairing, enum npuq_tree_side side,
			     const struct npuq_dump_entry *entry)
{
	uint64_t stamp =
		pairing->newest[side].earlier_folders ? npuq_run_stamp(entry->relative_path) : 0;

	return !stamp || stamp >= pairing->newest[side].first;
}

static void choose_keys(struct npuq_pairing *pairing)
{
	bool device[2] = {}, model[2] = {}, step[2] = {};

	for (size_t side = 0; side < 2; side++) {
		for (size_t i = 0; i < pairing->trees[side]->files.count; i++) {
			const struct npuq_dump_entry *entry =
				&pairing->trees[side]->files.items[i]->entry;

			if (!is_of_newest_run(pairing, side, entry))
				continue;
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
		bool same_key = kept && !order_keys(pairing, &items->items[kept - 1], &item);

		files[i] = item.file;
		if (same_key && continues_run(&runs[kept - 1], item.file)) {
			runs[kept - 1].file_count++;
			continue;
		}
		runs[kept] = (struct npuq_op_run){ .files = &files[i],
						   .file_count = 1,
						   .renamed = item.renamed };
		if (same_key)
			runs[kept].previous = &runs[kept - 1];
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

/* The name map outranks an operator that happens to bear the name that it gives to another. */
static int rename_items(struct npuq_pairing *pairing, item_array *items)
{
	int ret = 0;

	for (size_t i = 0; i < items->count && !ret; i++) {
		struct item *item = &items->items[i];
		const char *own = item->name;

		ret = npuq_name_map_apply(&pairing->name_map, &item->name);
		item->renamed = item->name != own;
	}
	for (size_t i = 0; i < items->count && !ret; i++)
		if (!items->items[i].renamed)
			ret = npuq_name_map_give_way(&pairing->name_map, &items->items[i].name);
	return ret;
}

static int list_runs(struct npuq_pairing *pairing, enum npuq_tree_side side, item_array *items)
{
	const struct npuq_dump_tree *tree = pairing->trees[side];
	int ret = 0;

	for (size_t i = 0; i < tree->files.count && !ret; i++) {
		struct npuq_tree_file *file = tree->files.items[i];

		if (strcmp(file->entry.op_type, NPUQ_OVERFLOW_OP_TYPE) != 0 &&
		    is_of_newest_run(pairing, side, &file->entry))
			ret = array_push(items, (struct item){ .file = file,
							       .name = file->entry.op_name,
							       .position = i });
	}
	if (!ret && side == NPUQ_TESTED)
		ret = rename_items(pairing, items);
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

static bool is_of_ignored_type(const struct npuq_pairing *pairing, const struct npuq_op_run *run)
{
	const char *type = npuq_run_entry(run)->op_type;

	for (size_t i = 0; i < pairing->opts->ignored_type_count && *type; i++)
		if (!strcasecmp(type, pairing->opts->ignored_types[i]))
			return true;
	return false;
}

/* A namesake goes too, since a .npy file has no type; but the name map outranks the types. */
static void ignore_types(struct npuq_pairing *pairing)
{
	for (size_t side = 2; side--;) {
		for (size_t i = 0; i < pairing->counts[side]; i++) {
			struct npuq_op_run *run = pairing->runs[side][i], *namesake = run->namesake;
			bool ignored = is_of_ignored_type(pairing, run);

			if (namesake) {
				ignored = !run->renamed && (ignored || namesake->ignored);
				namesake->ignored = namesake->settled = ignored;
			}
			run->ignored = run->settled = ignored;
		}
	}
}

int npuq_pair_by_name(struct npuq_pairing *pairing)
{
	int ret = npuq_name_map_init(&pairing->name_map, pairing->opts);

	for (size_t side = 0; side < 2 && !ret; side++)
		ret = npuq_find_newest_run(pairing->trees[side], &pairing->newest[side]);
	if (ret)
		return ret;
	choose_keys(pairing);
	ret = pair_items(pairing, list_runs, join_namesakes);
	if (!ret)
		ignore_types(pairing);
	return ret;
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

		item.run->tensor_count += each->role <= NPUQ_OUTPUT;
		if (each->role != NPUQ_OUTPUT)
			continue;
		item.run->output_count++;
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

	for (size_t i = 0; i < pairing->counts[side] && !ret; i++) {
		struct npuq_op_run *run = pairing->runs[side][i];

		if (run->settled)
			continue;
		run->output_count = run->tensor_count = 0;
		for (size_t j = 0; j < run->file_count && !ret; j++) {
			struct item item = { .file = run->files[j], .position = i, .run = run };
			struct npuq_dump *dump = npuq_tree_read(pairing->trees[side], item.file);

			if (dump)
				ret = list_outputs(pairing, dump, item, items);
			npuq_dump_close(dump);
		}
	}
	if (!ret && side == NPUQ_TESTED)
		ret = rename_items(pairing, items);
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
