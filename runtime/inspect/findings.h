/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What a comparison's rows add up to: whether enough was compared, and what is to blame. */
#ifndef NPUQ_INSPECT_FINDINGS_H
#define NPUQ_INSPECT_FINDINGS_H

#include "inspect/pairing.h"

enum npuq_op_kind {
	NPUQ_OP_COMPUTES,
	/* A graph takes an input through it. */
	NPUQ_OP_DATA,
	NPUQ_OP_CONSTANT,
};

enum npuq_op_kind npuq_op_kind(const struct npuq_op_run *run);

/* Why what was compared is too little for a pass. */
enum npuq_shortfall {
	NPUQ_ENOUGH,
	NPUQ_TOO_FEW,
	/* The witness is the reference's last operator. */
	NPUQ_END_NOT_REACHED,
	/* The witness is a run of an operator that has more of them on its side. */
	NPUQ_RUNS_MORE_OFTEN,
	/* The witness is the last operator of a model that pairs with nothing. */
	NPUQ_MODEL_NOT_COMPARED,
};

struct npuq_coverage {
	enum npuq_shortfall shortfall;
	const struct npuq_op_run *witness;
	enum npuq_tree_side witness_side;
	/* Where no operator has outputs, all tensors are counted in their place. */
	bool counts_all_tensors;
	size_t ignored_operators;
};

/* Also fills in @comparison's counts of outputs. */
int npuq_measure_coverage(struct npuq_comparison *comparison, const struct npuq_pairing *pairing,
			  struct npuq_coverage *out);

struct npuq_blame {
	/* The worst of the models' inputs. */
	const struct npuq_compare_row *input;
	const struct npuq_compare_row *first_divergence;
	/* The first output that is not identical although its operator's inputs are. */
	const struct npuq_compare_row *first_difference;
	/* The first in the ranking, if it explains a divergence; it need not be an operator's fault. */
	const struct npuq_compare_row *cause;
	enum npuq_op_kind cause_kind;
	bool cause_inputs_known;
	/* Whether an output diverges that can be neither blamed nor excused. */
	bool undecided;
};

/* Fills in the rows' inherited and added errors, and @comparison's ranking and culprit. */
int npuq_rank_operators(struct npuq_comparison *comparison, const struct npuq_pairing *pairing,
			struct npuq_blame *out);

/* Fills in all that follows from the rows. The caller frees the summary. */
int npuq_conclude(struct npuq_comparison *comparison, struct npuq_pairing *pairing);

/* Such as "device 0, model m, step 3", or empty. */
const char *npuq_place_text(char *out, size_t size, const struct npuq_dump_entry *entry);

/* Orders two entries by step, device and model, in the way of qsort(). */
int npuq_order_places(const void *left, const void *right);

#endif
