/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The verdict on one pair of tensors, from their values or from their statistics. */
#ifndef NPUQ_INSPECT_VERDICT_H
#define NPUQ_INSPECT_VERDICT_H

#include <stdio.h>

#include <npuq/compare.h>

#include "inspect/tree.h"

#define NPUQ_SHAPE_TEXT 256

#define print_to(array, ...) snprintf(array, sizeof(array), __VA_ARGS__)

struct npuq_loaded_tensor {
	const struct npuq_dump_tensor *tensor;
	const struct npuq_tree_file *file;
	/* Null unless the file holds only statistics. */
	const struct npuq_recorded_stats *recorded;
};

/* Room for what a row points at. */
struct npuq_row_text {
	char shape[NPUQ_SHAPE_TEXT], breach[320], note[256];
	struct npuq_recorded_stats stats[2];
};

/* Fills in @row's verdict, error and metrics, and @text. @opts has its thresholds. */
void npuq_judge(const struct npuq_compare_opts *opts, const struct npuq_loaded_tensor *tested,
		const struct npuq_loaded_tensor *reference, struct npuq_compare_row *row,
		struct npuq_row_text *text);

/* Its part for two tensors that have their values. */
void npuq_judge_values(const struct npuq_compare_opts *opts, const struct npuq_tensor *tested,
		       const struct npuq_tensor *reference, enum npuq_order order,
		       struct npuq_compare_row *row, struct npuq_row_text *text);

/* Its part for a pair of which at least one side is only statistics. */
void npuq_judge_statistics(const struct npuq_compare_opts *opts,
			   const struct npuq_loaded_tensor *tested,
			   const struct npuq_loaded_tensor *reference, struct npuq_compare_row *row,
			   struct npuq_row_text *text);

/* A .npy file is in the original order, whatever is @wanted. */
enum npuq_order npuq_order_for(enum npuq_order wanted, const struct npuq_loaded_tensor *a,
			       const struct npuq_loaded_tensor *b);

/* Indexes, counts and masks are right or wrong, however large they are. */
bool npuq_is_discrete(enum npuq_dtype dtype);

void npuq_add_note(struct npuq_row_text *text, const char *first, const char *second);
void npuq_print_shape(char text[NPUQ_SHAPE_TEXT], const struct npuq_view *view);

/* Makes @row diverge. @text has the tested side's shape. */
void npuq_reject_shapes(const struct npuq_view *reference, struct npuq_compare_row *row,
			struct npuq_row_text *text);

#endif
