/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Comparing a run's dumps with a reference's, to find the operator that went wrong. */
#ifndef NPUQ_COMPARE_H
#define NPUQ_COMPARE_H

#include <npuq/dump_tree.h>

/*
 * Two tensors agree if no value is off by more than @tolerance, or else if all three other limits
 * hold. For booleans, integers of 32 bits or more, and untyped bytes, only @tolerance counts.
 * The limits on robust errors and on statistics follow from @max_distance.
 */
struct npuq_thresholds {
	double min_cosine;
	/* The norm of the difference, over the reference's norm. */
	double max_distance;
	/* The largest error, over the reference's largest magnitude. */
	double max_peak_error;
	double tolerance;
};

#define NPUQ_DEFAULT_THRESHOLDS    \
	{                          \
		0.99, 0.05, 0.1, 0 \
	}

/* What the reference calls an operator of the run. A '*' in both stands for the same text. */
struct npuq_name_pair {
	const char *tested, *reference;
};

/* What the options point at is needed only during the call. */
struct npuq_compare_opts {
	size_t struct_size;
	/* NPUQ_ORDER_DEVICE compares as CANN's tool does. */
	enum npuq_order order;
	const struct npuq_thresholds *thresholds;
	const struct npuq_name_pair *name_map;
	size_t name_map_count;
	/* Operators of these types, in any letter case, are left out with their namesakes. */
	const char *const *ignored_types;
	size_t ignored_type_count;
	/* Pass on whatever was compared, however little that is. */
	bool partial;
	/* Compare tensors of one length as they lie, whatever their shapes. */
	bool any_shape;
	uint8_t reserved[6];
};

/* The first three are in order of severity. */
enum npuq_verdict {
	NPUQ_IDENTICAL,
	NPUQ_AGREES,
	/* Also for a pair that cannot be compared, as when the lengths differ. */
	NPUQ_DIVERGES,
	/* One side is missing, or its file cannot be read. */
	NPUQ_SKIPPED,
	NPUQ_UNPAIRED,
};

/* "identical", "agrees", "diverges", "skipped" or "unpaired". */
NPUQ_API const char *npuq_verdict_name(enum npuq_verdict verdict);

struct npuq_compared_side {
	/* Null on the side that lacks the counterpart. */
	const struct npuq_dump_entry *entry;
	enum npuq_dtype dtype;
	uint64_t address;
	/* The tensor's place among those of its role. */
	uint32_t index;
	/* The figures that were compared if either side has only statistics, and otherwise null. */
	const struct npuq_recorded_stats *statistics;
};

/* One tensor, or a whole operator that was not compared. */
struct npuq_compare_row {
	/* The operator's place in the order of execution. Those only in the reference come last. */
	size_t op;
	struct npuq_compared_side tested, reference;
	enum npuq_verdict verdict;
	bool has_tensor, has_metrics;
	enum npuq_role role;
	uint32_t index;
	/* The operator's name as the model spells it, if the dump has that. */
	const char *op_name;
	/* Such as "[2,3]", or empty. */
	const char *shape;
	/* The limit that the metrics break, or empty. */
	const char *breach;
	/* Why there are no metrics, or what to bear in mind about them, or empty. */
	const char *note;
	struct npuq_metrics metrics;
	/*
	 * The robust distance, or what stands for it in statistics; the same of what the operator was
	 * fed; and the figure that operators are ranked by. Documentation/compare.md defines them.
	 */
	double error, inherited_error, added_error;
};

#define NPUQ_MAX_RANKED 10

struct npuq_compared_run {
	/* The tree's path, down to the run's own folder if it holds several runs. */
	const char *path;
	/* How many outputs there are to compare, without those of constants and models' inputs. */
	size_t outputs;
};

struct npuq_comparison {
	const struct npuq_compare_row *rows;
	size_t row_count;
	/* The rows with each verdict. */
	size_t totals[NPUQ_UNPAIRED + 1];
	/* The worst verdict among the models' inputs, or NPUQ_SKIPPED if none was dumped. */
	enum npuq_verdict inputs;
	/* The output that is to blame for a divergence, or null if there is none or nobody knows. */
	const struct npuq_compare_row *culprit;
	/* Whether enough was compared, nothing diverges and no file had a problem. */
	bool passed;
	/* The findings in a few sentences, a line each, safe to print on a terminal. */
	const char *summary;
	struct npuq_thresholds thresholds;
	enum npuq_order order;
	/* Where the most error comes in, worst first: an output, or a weight or model's input. */
	const struct npuq_compare_row *ranking[NPUQ_MAX_RANKED];
	size_t ranking_count;
	struct npuq_compared_run tested, reference;
	size_t compared_outputs;
	/* Whether the rows are in an order of execution that is known. */
	bool ordered;
};

/*
 * Pairs and compares the trees' operators on all cores; the threads end before the call returns.
 * Of several runs in a tree it takes the newest. A file that cannot be read is a problem of its
 * tree, not a failure. The trees must outlast @out.
 */
NPUQ_API int npuq_compare(struct npuq_dump_tree *tested, struct npuq_dump_tree *reference,
			  const struct npuq_compare_opts *opts, struct npuq_comparison **out);

/* @comparison may be null. */
NPUQ_API void npuq_comparison_free(struct npuq_comparison *comparison);

#endif
