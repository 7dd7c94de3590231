// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The order of execution, where the files' names do not give it. */
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "common/text.h"
#include "inspect/pairing.h"

static const struct npuq_op_run *counterpart(const struct npuq_op_run *run)
{
	return run->output_pairs ? run->output_pairs->reference : run->namesake;
}

static bool order_by_dumps(struct npuq_op_run **runs, size_t count)
{
	size_t known = 0;

	for (size_t i = 0; i < count; i++) {
		bool ordered = npuq_run_entry(runs[i])->ordered;

		runs[i]->when[0] = ordered ? (int64_t)i : NPUQ_NO_PLACE;
		known += ordered;
	}
	return 2 * known > count || count == 1;
}

static int add_name(struct npuq_table *places, struct npuq_text name, uint32_t place)
{
	char *copy = strndup(name.data ?: "", name.length);
	struct npuq_table_entry *entry;

	if (!copy)
		return npuq_fail_nomem();
	npuq_dump_sanitise(copy);
	entry = npuq_table_intern(places, text_of(copy));
	free(copy);
	if (!entry)
		return -ENOMEM;
	entry->value = place;
	return 0;
}

/* An operator that was fused into another has that one's place. */
static int list_places(const struct npuq_dbg *dbg, struct npuq_table *places)
{
	int ret = 0;

	for (uint32_t place = 0; place < npuq_dbg_op_count(dbg) && !ret; place++) {
		struct npuq_dbg_op *op;

		ret = npuq_dbg_op_read(dbg, place, &op);
		if (ret)
			break;
		ret = add_name(places, op->name, place);
		for (size_t i = 0; i < op->original_name_count && !ret; i++)
			ret = add_name(places, op->original_names[i], place);
		npuq_dbg_op_free(op);
	}
	return ret;
}

/* Returns 1 if the model has most of the operators. */
static int order_by_model(const struct npuq_dbg *dbg, struct npuq_op_run **runs, size_t count)
{
	struct npuq_table places = {};
	int ret = list_places(dbg, &places);
	size_t known = 0;

	for (size_t i = 0; i < count && !ret; i++) {
		const struct npuq_table_entry *entry =
			npuq_table_next(&places, text_of(npuq_run_entry(runs[i])->op_name), NULL);

		runs[i]->when[0] = entry ? entry->value : NPUQ_NO_PLACE;
		known += entry != NULL;
	}
	npuq_table_free(&places);
	return ret ? ret : 2 * known > count;
}

/* Returns false if the times are all the same. */
static bool order_by_file_times(struct npuq_op_run **runs, size_t count)
{
	bool differ = false;

	for (size_t i = 0; i < count; i++) {
		struct stat status;

		runs[i]->when[0] = NPUQ_NO_PLACE;
		if (!stat(npuq_run_entry(runs[i])->path, &status) &&
		    labs(status.st_mtim.tv_sec) < INT64_MAX / 1000000000)
			runs[i]->when[0] =
				status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec;
		differ |= runs[i]->when[0] != runs[0]->when[0];
	}
	return differ;
}

static int by_time(const void *left, const void *right)
{
	const struct npuq_op_run *a = *(struct npuq_op_run *const *)left;
	const struct npuq_op_run *b = *(struct npuq_op_run *const *)right;

	return ORDER(a->when[0], b->when[0])	     ?:
		       ORDER(a->when[1], b->when[1]) ?:
		       strverscmp(npuq_run_entry(a)->relative_path, npuq_run_entry(b)->relative_path) ?:
		       ORDER(a, b);
}

static int by_step_then_time(const void *left, const void *right)
{
	return ORDER(npuq_run_entry(*(struct npuq_op_run *const *)left)->step,
		     npuq_run_entry(*(struct npuq_op_run *const *)right)->step) ?:
		       by_time(left, right);
}

static void sort_side(struct npuq_pairing *pairing, enum npuq_tree_side side)
{
	qsort(pairing->runs[side], pairing->counts[side], sizeof(void *),
	      pairing->order_sources[side] == NPUQ_ORDER_OF_DUMPS ? by_time : by_step_then_time);
}

static int order_side(struct npuq_pairing *pairing, enum npuq_tree_side side)
{
	const struct npuq_dbg *dbg = pairing->trees[side]->opts.dbg;
	enum npuq_order_source *source = &pairing->order_sources[side];
	struct npuq_op_run **runs = pairing->runs[side];
	size_t count = pairing->counts[side];
	int ret;

	*source = NPUQ_ORDER_OF_DUMPS;
	if (!order_by_dumps(runs, count)) {
		ret = dbg ? order_by_model(dbg, runs, count) : 0;
		if (ret < 0)
			return ret;
		if (ret)
			*source = NPUQ_ORDER_OF_MODEL;
		else
			*source = order_by_file_times(runs, count) ? NPUQ_ORDER_OF_FILE_TIMES :
								     NPUQ_NO_ORDER;
	}
	sort_side(pairing, side);
	return 0;
}

/* As an archive, or a tool that copies, may leave the times. */
static bool is_alphabetical(const struct npuq_pairing *pairing, enum npuq_tree_side side)
{
	struct npuq_op_run *const *runs = pairing->runs[side];

	for (size_t i = 1; i < pairing->counts[side]; i++)
		if (!npuq_runs_tie(runs[i - 1], runs[i]) &&
		    strcmp(npuq_run_entry(runs[i - 1])->path, npuq_run_entry(runs[i])->path) > 0)
			return false;
	return true;
}

/* Whether the reference has two operators of one step the other way round. */
static bool orders_conflict(const struct npuq_pairing *pairing)
{
	const struct npuq_op_run *before = NULL;

	for (size_t i = 0; i < pairing->counts[NPUQ_TESTED]; i++) {
		const struct npuq_op_run *run = pairing->runs[NPUQ_TESTED][i];

		if (!counterpart(run))
			continue;
		if (before && npuq_run_entry(before)->step == npuq_run_entry(run)->step &&
		    counterpart(before)->when[0] > counterpart(run)->when[0])
			return true;
		before = run;
	}
	return false;
}

/* Makes the reference's order the run's first key, or its second. */
static void borrow_order(struct npuq_pairing *pairing, size_t key)
{
	for (size_t i = 0; i < pairing->counts[NPUQ_TESTED]; i++) {
		struct npuq_op_run *run = pairing->runs[NPUQ_TESTED][i];

		run->when[1] = 0;
		run->when[key] = counterpart(run) ? counterpart(run)->when[0] : NPUQ_NO_PLACE;
	}
	sort_side(pairing, NPUQ_TESTED);
}

int npuq_order_runs(struct npuq_pairing *pairing)
{
	enum npuq_order_source *tested = &pairing->order_sources[NPUQ_TESTED];
	enum npuq_order_source *reference = &pairing->order_sources[NPUQ_REFERENCE];
	int ret = order_side(pairing, NPUQ_TESTED);

	if (!ret)
		ret = order_side(pairing, NPUQ_REFERENCE);
	if (ret)
		return ret;
	if (*reference < *tested && *tested >= NPUQ_ORDER_OF_FILE_TIMES) {
		*tested = *reference;
		borrow_order(pairing, 0);
		return 0;
	}
	if (*reference != NPUQ_ORDER_OF_FILE_TIMES)
		return 0;
	/* Files' times do not survive every copy, so they are believed only until contradicted. */
	if (*tested == NPUQ_ORDER_OF_FILE_TIMES)
		borrow_order(pairing, 1);
	if (!orders_conflict(pairing))
		return 0;
	if (*tested < NPUQ_ORDER_OF_FILE_TIMES || is_alphabetical(pairing, NPUQ_REFERENCE))
		*reference = NPUQ_NO_ORDER;
	else if (is_alphabetical(pairing, NPUQ_TESTED))
		borrow_order(pairing, 0);
	else
		*tested = *reference = NPUQ_NO_ORDER;
	return 0;
}
