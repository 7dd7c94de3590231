/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A small model to run, and the dumps that come of it. */
#ifndef NPUQ_SELFTESTS_TRIGGER_HELPERS_H
#define NPUQ_SELFTESTS_TRIGGER_HELPERS_H

#include "queue/group_helpers.h"

/*
 * The model "net" has "conv" (Conv2D) and "act" (Relu), each from 2x3 floats to as many. The file
 * gives them the tasks 0 and 1 of stream 0, but they are bound to these.
 */
#define TENSOR_SIZE 24
#define BOUND_STREAM 61
#define CONV_TASK 7
#define ACT_TASK 8

#define INPUT_PATTERN 1
#define OUTPUT_PATTERN 2

/* The run alone keeps the model. */
struct npuq_run *open_conv_net(struct npuq_group *group, const struct npuq_run_opts *opts);

struct running_op {
	struct npuq_op op;
	struct npuq_mbuf *input;
	struct npuq_mbuf *output;
};

/* Begins a task of the bound stream, on two new mbufs that hold the patterns. */
struct running_op begin_task(struct npuq_group *group, struct npuq_run *run, uint32_t task);

/* A process that stays inside "conv". */
struct child start_inside_conv(uint64_t deadline_ns);

struct collected_dump {
	struct npuq_record record;
	const char *path;
	const char *op_name;
	const char *summary;
	/* As read back from the file. It lasts until the next call. */
	const struct npuq_dump *dump;
};

/* Waits for a record, and collects it into the scratch folder. */
struct collected_dump collect_dump(struct npuq_group *group);

bool tensor_is(const struct npuq_dump_tensor *tensor, enum npuq_dump_mark mark, uint64_t pattern);

/* How many paths match a shell pattern. */
size_t count_paths(const char *pattern);

#endif
