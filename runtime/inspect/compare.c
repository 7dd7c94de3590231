// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Comparing two trees, operator by operator. */
#include <stdlib.h>
#include <string.h>

#include "common/array.h"
#include "common/parallel.h"
#include "dumpfile/csv.h"
#include "inspect/findings.h"
#include "inspect/report.h"
#include "inspect/verdict.h"

struct job {
	struct npuq_comparison result;
	struct npuq_pairing pairing;
	/* Guards the pairing's arena, which also holds the rows and their text. */
	pthread_mutex_t lock;
	struct npuq_progress progress;
	/* The second round takes the runs that names alone did not settle. */
	bool second_round;
	_Atomic(bool) out_of_memory;
};

/* A run's files, read. */
struct loaded_run {
	struct npuq_op_run *run;
	array_of(struct npuq_dump *) dumps;
	/* Inputs and then outputs, each by index. */
	array_of(struct npuq_loaded_tensor) tensors;
	size_t outputs;
};

/* The rows of one run, as they are made. */
struct row_list {
	struct job *job;
	const char *op_name;
	array_of(struct npuq_compare_row) rows;
};

static void *keep(struct job *job, const void *data, size_t size)
{
	void *copy;

	pthread_mutex_lock(&job->lock);
	copy = npuq_arena_copy(&job->pairing.arena, data, size);
	pthread_mutex_unlock(&job->lock);
	if (!copy)
		job->out_of_memory = true;
	return copy;
}

static const char *keep_text(struct job *job, const char *text)
{
	return *text ? keep(job, text, strlen(text) + 1) : "";
}

static int by_role_then_index(const void *left, const void *right)
{
	const struct npuq_dump_tensor *a = ((const struct npuq_loaded_tensor *)left)->tensor;
	const struct npuq_dump_tensor *b = ((const struct npuq_loaded_tensor *)right)->tensor;

	return ORDER(a->role, b->role) ?: ORDER(a->index, b->index);
}

static bool add_dump(struct loaded_run *loaded, struct npuq_dump *dump,
		     const struct npuq_tree_file *file)
{
	if (array_push(&loaded->dumps, dump)) {
		npuq_dump_close(dump);
		return false;
	}
	for (size_t i = 0; i < dump->tensor_count && dump->tensors[i].role <= NPUQ_OUTPUT; i++) {
		struct npuq_loaded_tensor tensor = { &dump->tensors[i], file };

		if (dump->recorded)
			tensor.recorded = &dump->recorded[i];
		loaded->outputs += tensor.tensor->role == NPUQ_OUTPUT;
		if (array_push(&loaded->tensors, tensor))
			return false;
	}
	return true;
}

/* Returns whether all of it could be read. The caller unloads it either way. */
static bool load(struct job *job, enum npuq_tree_side side, struct npuq_op_run *run,
		 struct loaded_run *loaded)
{
	*loaded = (struct loaded_run){ .run = run };
	for (size_t i = 0; i < run->file_count; i++) {
		struct npuq_dump *dump = npuq_tree_read(job->pairing.trees[side], run->files[i]);

		if (dump && !add_dump(loaded, dump, run->files[i]))
			job->out_of_memory = true;
	}
	if (run->file_count > 1)
		array_sort(&loaded->tensors, by_role_then_index);
	run->output_count = loaded->outputs;
	run->tensor_count = loaded->tensors.count;
	return loaded->dumps.count == run->file_count;
}

static void unload(struct loaded_run *loaded)
{
	while (loaded->dumps.count)
		npuq_dump_close(loaded->dumps.items[--loaded->dumps.count]);
	array_free(&loaded->dumps);
	array_free(&loaded->tensors);
}

static const struct npuq_loaded_tensor *find(const struct loaded_run *loaded, enum npuq_role role,
					     uint32_t index)
{
	const struct npuq_dump_tensor wanted = { .role = role, .index = index };
	const struct npuq_loaded_tensor key = { &wanted };

	return array_search(&loaded->tensors, &key, by_role_then_index);
}

static struct npuq_compare_row blank_row(const struct npuq_op_run *tested,
					 const struct npuq_op_run *reference,
					 enum npuq_verdict verdict, const char *note)
{
	return (struct npuq_compare_row){
		.tested = { npuq_run_entry(tested), NPUQ_DT_UNDEFINED },
		.reference = { npuq_run_entry(reference), NPUQ_DT_UNDEFINED },
		.verdict = verdict,
		.op_name = npuq_run_entry(tested ?: reference)->op_name,
		.shape = "",
		.breach = "",
		.note = note,
	};
}

static void add_row(struct row_list *list, const struct npuq_compare_row *row)
{
	if (array_push(&list->rows, *row))
		list->job->out_of_memory = true;
}

static void describe_side(struct npuq_compare_row *row, struct npuq_compared_side *side,
			  const struct npuq_loaded_tensor *loaded)
{
	if (!loaded)
		return;
	row->role = loaded->tensor->role;
	row->index = loaded->tensor->index;
	side->entry = &loaded->file->entry;
	side->index = loaded->tensor->index;
	side->dtype = loaded->tensor->tensor.dtype;
	side->address = loaded->tensor->address;
}

/* One of @a and @b may be null. */
static void compare_tensors(struct row_list *list, const struct loaded_run runs[2],
			    const struct npuq_loaded_tensor *a, const struct npuq_loaded_tensor *b)
{
	struct npuq_compare_row row = blank_row(runs[0].run, runs[1].run, NPUQ_UNPAIRED,
						a ? "the reference lacks this tensor" :
						    "only the reference has this tensor");
	struct npuq_row_text text;

	row.has_tensor = true;
	row.op_name = list->op_name;
	/* Paired by original name, the two may differ in index. The row takes the tested one's. */
	describe_side(&row, &row.reference, b);
	describe_side(&row, &row.tested, a);
	if (a && b) {
		npuq_judge(list->job->pairing.opts, a, b, &row, &text);
		if (row.tested.statistics) {
			row.tested.statistics = keep(list->job, text.stats, sizeof(*text.stats));
			row.reference.statistics =
				keep(list->job, text.stats + 1, sizeof(*text.stats));
		}
		row.shape = keep_text(list->job, text.shape);
		row.breach = keep_text(list->job, text.breach);
		row.note = keep_text(list->job, text.note);
	}
	for (size_t side = 0; side < 2 && row.verdict <= NPUQ_DIVERGES; side++) {
		runs[side].run->tensors_compared++;
		runs[side].run->outputs_compared += row.role == NPUQ_OUTPUT;
	}
	add_row(list, &row);
}

/* As when a Dequant is mapped to the Conv2D that it completes. */
static bool only_outputs_correspond(const struct loaded_run runs[2])
{
	return runs[0].run->renamed && strcasecmp(npuq_run_entry(runs[0].run)->op_type,
						  npuq_run_entry(runs[1].run)->op_type) != 0;
}

static void compare_by_index(struct row_list *list, const struct loaded_run runs[2])
{
	size_t i = 0, j = 0;

	if (only_outputs_correspond(runs)) {
		i = runs[0].tensors.count - runs[0].outputs;
		j = runs[1].tensors.count - runs[1].outputs;
	}
	while (i < runs[0].tensors.count || j < runs[1].tensors.count) {
		const struct npuq_loaded_tensor *a =
			i < runs[0].tensors.count ? &runs[0].tensors.items[i] : NULL;
		const struct npuq_loaded_tensor *b =
			j < runs[1].tensors.count ? &runs[1].tensors.items[j] : NULL;
		int order = a && b ? by_role_then_index(a, b) : a ? -1 : 1;

		compare_tensors(list, runs, order <= 0 ? a : NULL, order >= 0 ? b : NULL);
		i += order <= 0;
		j += order >= 0;
	}
}

/* A fused operator may bear the name of its first part, but give the output of its last. */
static bool outputs_correspond(const struct loaded_run runs[2])
{
	for (size_t i = 0; i < runs[0].tensors.count; i++) {
		const struct npuq_dump_tensor *each = runs[0].tensors.items[i].tensor;
		const struct npuq_loaded_tensor *other = find(&runs[1], each->role, each->index);

		if (each->role == NPUQ_OUTPUT && other &&
		    !npuq_same_origin(each, other->tensor, runs[0].dumps.items[0]->op_name))
			return false;
	}
	return true;
}

static void add_unreadable(struct row_list *list, const struct npuq_op_run *tested,
			   const struct npuq_op_run *reference)
{
	struct npuq_compare_row row =
		blank_row(tested, reference, NPUQ_SKIPPED, "a file could not be read");

	add_row(list, &row);
}

/* Returns false if the run has to wait for the second round. */
static bool compare_namesakes(struct row_list *list, struct loaded_run runs[2],
			      bool tested_is_whole)
{
	struct npuq_op_run *reference = runs[0].run->namesake;
	bool done = true;

	if (!load(list->job, NPUQ_REFERENCE, reference, &runs[1]) || !tested_is_whole)
		add_unreadable(list, runs[0].run, reference);
	else if (list->job->second_round || runs[0].run->renamed || outputs_correspond(runs))
		compare_by_index(list, runs);
	else
		done = false;
	unload(&runs[1]);
	if (done)
		reference->settled = true;
	return done;
}

/* The inputs of a fused operator are not those of the operator that it ends with. */
static void compare_output_pairs(struct row_list *list, struct loaded_run runs[2])
{
	for (size_t i = 0; i < runs[0].tensors.count; i++) {
		const struct npuq_loaded_tensor *output = &runs[0].tensors.items[i];
		const struct npuq_output_pair *pair = runs[0].run->output_pairs;

		if (output->tensor->role != NPUQ_OUTPUT)
			continue;
		while (pair && pair->output != output->tensor->index)
			pair = pair->next;
		runs[1] = (struct loaded_run){};
		if (!pair)
			compare_tensors(list, runs, output, NULL);
		else if (load(list->job, NPUQ_REFERENCE, pair->reference, &runs[1]))
			compare_tensors(list, runs, output,
					find(&runs[1], NPUQ_OUTPUT, pair->reference_output));
		else
			add_unreadable(list, runs[0].run, pair->reference);
		unload(&runs[1]);
	}
}

/* As when the two spell one name differently. Their inputs can then be compared too. */
static bool pairs_with_namesake(const struct npuq_op_run *run)
{
	for (const struct npuq_output_pair *pair = run->output_pairs; pair; pair = pair->next)
		if (pair->reference != run->namesake || pair->output != pair->reference_output)
			return false;
	return true;
}

static void compare_run(void *context, size_t index)
{
	struct job *job = context;
	struct npuq_op_run *run = job->pairing.runs[NPUQ_TESTED][index];
	struct row_list list = { .job = job, .op_name = npuq_run_entry(run)->op_name };
	struct loaded_run runs[2];
	locale_t callers;
	bool whole;

	if (run->settled ||
	    (!run->output_pairs && (!run->namesake || run->namesake->paired_by_output)))
		return;
	callers = npuq_use_c_locale();
	whole = load(job, NPUQ_TESTED, run, &runs[0]);
	if (runs[0].dumps.count && strcmp(runs[0].dumps.items[0]->op_name, list.op_name) != 0)
		list.op_name = keep_text(job, runs[0].dumps.items[0]->op_name);
	run->settled = true;
	if (pairs_with_namesake(run))
		run->settled = compare_namesakes(&list, runs, whole);
	else
		compare_output_pairs(&list, runs);
	unload(&runs[0]);
	uselocale(callers);
	if (list.rows.count)
		run->rows = keep(job, list.rows.items, list.rows.count * sizeof(*run->rows));
	run->row_count = list.rows.count;
	array_free(&list.rows);
	if (run->settled)
		npuq_progress_step(&job->progress);
}

static int collect_rows(struct job *job)
{
	static const char *const notes[] = { "only in the run under test",
					     "only in the reference" };
	const struct npuq_pairing *pairing = &job->pairing;
	struct npuq_compare_row *rows;
	size_t count = 0, op = 0;

	for (size_t side = 0; side < 2; side++)
		for (size_t i = 0; i < pairing->counts[side]; i++)
			count += pairing->runs[side][i]->row_count +
				 !pairing->runs[side][i]->settled;
	rows = npuq_arena_alloc(&job->pairing.arena, count, sizeof(*rows));
	if (!rows || job->out_of_memory)
		return npuq_fail_nomem();
	job->result.rows = rows;
	job->result.row_count = count;
	for (size_t side = 0; side < 2; side++) {
		for (size_t i = 0; i < pairing->counts[side]; i++) {
			struct npuq_op_run *run = pairing->runs[side][i];

			if (run->row_count)
				memcpy(rows, run->rows, run->row_count * sizeof(*rows));
			if (!run->settled)
				rows[run->row_count++] =
					blank_row(side ? NULL : run, side ? run : NULL,
						  NPUQ_UNPAIRED, notes[side]);
			for (run->rows = rows; rows < run->rows + run->row_count; rows++)
				rows->op = op;
			op += side == NPUQ_TESTED || !run->settled;
		}
	}
	return 0;
}

static int run_job(struct job *job)
{
	struct npuq_pairing *pairing = &job->pairing;
	int ret;

	ret = npuq_pair_by_name(pairing);
	if (ret)
		return ret;
	job->progress =
		(struct npuq_progress){ pairing->trees[NPUQ_TESTED], pairing->counts[NPUQ_TESTED] };
	npuq_parallel(pairing->counts[NPUQ_TESTED], NPUQ_ALL_CORES, compare_run, job);
	ret = npuq_pair_by_original_name(pairing);
	if (ret)
		return ret;
	job->second_round = true;
	npuq_parallel(pairing->counts[NPUQ_TESTED], NPUQ_ALL_CORES, compare_run, job);
	ret = npuq_order_runs(pairing);
	if (!ret)
		ret = collect_rows(job);
	return ret ? ret : npuq_conclude(&job->result, pairing);
}

int npuq_compare(struct npuq_dump_tree *tested, struct npuq_dump_tree *reference,
		 const struct npuq_compare_opts *opts, struct npuq_comparison **out)
{
	static const struct npuq_thresholds defaults = NPUQ_DEFAULT_THRESHOLDS;
	struct npuq_compare_opts ours;
	struct job *job;
	int ret;

	ret = npuq_copy_opts(&ours, offsetof(typeof(ours), reserved), opts);
	if (ret)
		return ret;
	job = calloc(1, sizeof(*job));
	if (!job)
		return npuq_fail_nomem();
	pthread_mutex_init(&job->lock, NULL);
	job->pairing.trees[NPUQ_TESTED] = tested;
	job->pairing.trees[NPUQ_REFERENCE] = reference;
	job->result.order = ours.order;
	job->result.thresholds = *(ours.thresholds ?: &defaults);
	ours.thresholds = &job->result.thresholds;
	job->pairing.opts = &ours;
	ret = run_job(job);
	job->pairing.opts = NULL;
	npuq_name_map_free(&job->pairing.name_map);
	if (ret)
		npuq_comparison_free(&job->result);
	else
		*out = &job->result;
	return ret;
}

int npuq_row_picture(const struct npuq_comparison *comparison, const struct npuq_compare_row *row,
		     struct npuq_picture *out)
{
	struct job *job = container_of(comparison, struct job, result);
	const struct npuq_compared_side *const sides[] = { &row->tested, &row->reference };
	const struct npuq_loaded_tensor *found[2];
	struct loaded_run loaded[2];
	int ret;

	for (size_t side = 0; side < 2; side++) {
		struct npuq_tree_file *file =
			container_of(sides[side]->entry, struct npuq_tree_file, entry);

		load(job, side, &(struct npuq_op_run){ &file, 1 }, &loaded[side]);
		found[side] = find(&loaded[side], row->role, sides[side]->index);
	}
	if (found[0] && found[1])
		ret = npuq_tensor_picture(&found[0]->tensor->tensor, &found[1]->tensor->tensor,
					  npuq_order_for(comparison->order, found[0], found[1]),
					  out);
	else
		ret = npuq_fail(-ENOENT, "%s: its tensor is gone", row->op_name);
	unload(&loaded[0]);
	unload(&loaded[1]);
	return ret;
}

void npuq_comparison_free(struct npuq_comparison *comparison)
{
	struct job *job;

	if (!comparison)
		return;
	job = container_of(comparison, struct job, result);
	free((char *)comparison->summary);
	npuq_arena_free(&job->pairing.arena);
	pthread_mutex_destroy(&job->lock);
	free(job);
}
