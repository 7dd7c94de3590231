/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Which operator of a reference stands for which of the run under test. */
#ifndef NPUQ_INSPECT_PAIRING_H
#define NPUQ_INSPECT_PAIRING_H

#include <npuq/compare.h>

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
	struct npuq_compare_row *rows;
	size_t row_count;
};

struct npuq_pairing {
	struct npuq_dump_tree *trees[2];
	/* In the order of execution. */
	struct npuq_op_run **runs[2];
	size_t counts[2];
	/* A part of the path counts only if both trees have it. */
	bool by_device, by_model, by_step;
	struct npuq_arena arena;
};

/* Lists the trees' runs and finds their namesakes. No dump is read. */
int npuq_pair_by_name(struct npuq_pairing *pairing);

/* Reads the runs that are not settled, and pairs their outputs. */
int npuq_pair_by_original_name(struct npuq_pairing *pairing);

/* Whether two outputs of namesakes come from the same operator of the graph before fusion. */
bool npuq_same_origin(const struct npuq_dump_tensor *a, const struct npuq_dump_tensor *b,
		      const char *op_name);

#endif
