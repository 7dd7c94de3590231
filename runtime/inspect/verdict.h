/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* From metrics to a verdict on each pair of tensors, and from those to the findings. */
#ifndef NPUQ_INSPECT_VERDICT_H
#define NPUQ_INSPECT_VERDICT_H

#include <npuq/compare.h>

/* Room for the text that a row points at. */
struct npuq_row_text {
	char shape[256], breach[128], note[256];
};

/* Fills in @row's verdict, metrics and text. @either_is_npy matters in the device's order. */
void npuq_judge(const struct npuq_comparison *comparison, const struct npuq_dump_tensor *tested,
		const struct npuq_dump_tensor *reference, bool either_is_npy,
		struct npuq_compare_row *row, struct npuq_row_text *text);

/* Fills in all that follows from the rows. The caller frees the summary. */
int npuq_conclude(struct npuq_comparison *comparison, size_t problems);

/* Such as "device 0, model m, step 3", or empty. */
const char *npuq_place_text(char *out, size_t size, const struct npuq_dump_entry *entry);

/* Orders two entries by step, device and model, in the way of qsort(). */
int npuq_order_places(const void *left, const void *right);

#endif
