/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Which operator of a reference stands for which of the run under test. */
#ifndef NPUQ_INSPECT_PAIRING_H
#define NPUQ_INSPECT_PAIRING_H

#include <npuq/compare.h>

#include "inspect/name_map.h"
#include "inspect/tree.h"

enum npuq_tree_side {
	NPUQ_TESTED,
	NPUQ_REFERENCE
};

/* An output, and the one in the reference that has the same original name. */
struct npuq_output_pair {
	struct npuq_output_pair *next;
	uint32_t output;
	struct npuq_op_run *reference;
	uint32_t reference_output;
};

/* When a run took place, if that is not known. It sorts last. */
#define NPUQ_NO_PLACE INT64_MAX

/* One run of one operator: a dump, or the .npy files of its tensors. */
struct npuq_op_run {
	struct npuq_tree_file **files;
	size_t file_count;
	/* On the tested side: the reference's run of the same name, or null. */
	struct npuq_op_run *namesake;
	/* On the tested side, where original names pair what the operators' own names do not. */
	struct npuq_output_pair *output_pairs;
	/* On the reference's side: an output is paired, so it no longer stands for its namesake. */
	bool paired_by_output;
	/* Whether it has been compared, or on the reference's side has been spoken for. */
	bool settled;
	/* It is of an ignored type, or its namesake is. It is then settled, without rows. */
	bool ignored;
	/* On the tested side: the name map gave it its namesake. */
	bool renamed;
	_Atomic(uint32_t) outputs_compared, tensors_compared;
	/* The run before it of the same operator in the same place, or null. */
	const struct npuq_op_run *previous;
	/* Known once it has been read. */
	_Atomic(uint32_t) output_count, tensor_count;
	/* What it is sorted by. Of two runs that have the same, neither is known to come first. */
	int64_t when[2];
	struct npuq_compare_row *rows;
	size_t row_count;
};

/* What an order of execution rests on, the surest first. */
enum npuq_order_source {
	NPUQ_ORDER_OF_DUMPS,
	NPUQ_ORDER_OF_MODEL,
	NPUQ_ORDER_OF_FILE_TIMES,
	NPUQ_NO_ORDER,
};

/* The folders of a tree that hold its newest run, by their npuq_run_stamp(). */
struct npuq_newest_run {
	uint64_t first, last;
	size_t earlier_folders;
};

struct npuq_pairing {
	const struct npuq_compare_opts *opts;
	struct npuq_name_map name_map;
	struct npuq_newest_run newest[2];
	enum npuq_order_source order_sources[2];
	struct npuq_dump_tree *trees[2];
	/* In the trees' order, until npuq_order_runs(). */
	struct npuq_op_run **runs[2];
	size_t counts[2];
	/* A part of the path counts only if both trees have it. */
	bool by_device, by_model, by_step;
	struct npuq_arena arena;
};

static inline const struct npuq_dump_entry *npuq_run_entry(const struct npuq_op_run *run)
{
	return run ? &run->files[0]->entry : NULL;
}

int npuq_find_newest_run(const struct npuq_dump_tree *tree, struct npuq_newest_run *out);

/* Puts each side's runs in the order of execution, as far as that can be known, once they are paired. */
int npuq_order_runs(struct npuq_pairing *pairing);

static inline bool npuq_runs_tie(const struct npuq_op_run *a, const struct npuq_op_run *b)
{
	return a->when[0] == b->when[0] && a->when[1] == b->when[1] &&
	       npuq_run_entry(a)->step == npuq_run_entry(b)->step;
}

/* Lists the trees' runs and finds their namesakes. No dump is read. */
int npuq_pair_by_name(struct npuq_pairing *pairing);

/* Reads the runs that are not settled, and pairs their outputs. */
int npuq_pair_by_original_name(struct npuq_pairing *pairing);

/* Whether two outputs of namesakes come from the same operator of the graph before fusion. */
bool npuq_same_origin(const struct npuq_dump_tensor *a, const struct npuq_dump_tensor *b,
		      const char *op_name);

#endif
