/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the tests of the dumper share. */
#ifndef NPUQ_SELFTESTS_DUMPER_HELPERS_H
#define NPUQ_SELFTESTS_DUMPER_HELPERS_H

#include "config/config_helpers.h"
#include "queue/group_helpers.h"

/* Each operator of a model has one input and one output of this many FP16 values. */
#define VALUES 32
#define TENSOR_SIZE (VALUES * sizeof(uint16_t))

#define TO_OUT "'dump_path': 'out', "
#define EVERYTHING TO_OUT "'dump_list': [{}]"
#define ONLY_B TO_OUT "'dump_list': [{'layer': ['b']}]"

/* Tests start in an empty folder without settings, with a group and no run yet. */
#define DUMPER_FIXTURE(name)                          \
	FIXTURE(name)                                 \
	{                                             \
		struct npuq_group *group;             \
		struct npuq_run *run;                 \
	};                                            \
	FIXTURE_SETUP(name)                           \
	{                                             \
		start_without_settings();             \
		self->group = create_group(16 * MIB); \
	}                                             \
	FIXTURE_TEARDOWN(name)                        \
	{                                             \
		npuq_run_close(self->run);            \
		end_test();                           \
	}

void configure(const char *settings);

/*
 * A run of the model @name, whose operators of type Op have the @names, which end with null, and tasks 0, 1...
 * The first takes the model's input. @opts may be null.
 */
struct npuq_run *open_model(struct npuq_group *group, const char *name, const char *const *names,
			    const struct npuq_run_opts *opts);

/* The model "net", of a, b and c. */
struct npuq_run *open_net(struct npuq_group *group, const struct npuq_run_opts *opts);

struct npuq_op begin_on(struct npuq_run *run, uint32_t task, const void *input, const void *output,
			size_t size);

/* Runs a, b and c on finite values, as steps @first to @last. */
void run_steps(struct npuq_run *run, uint64_t first, uint64_t last);

/* Flushes, and gives the dumps under @folder in order, as in "0:a 0:b 1:a". */
const char *dumps_in(const char *folder);

/* The one file that @pattern matches, or null if there are none or several. */
const char *only_file(const char *pattern);

/* The dump in only_file(), until the next call. */
const struct npuq_dump *dump_at(const char *pattern);

const char *contents_of(const char *path);
struct npuq_dump_counters flush_counters(void);

/* Runs b. Each step's output is the pattern of its number, in a buffer that is reused at once. */
void dump_steps(struct npuq_run *run, uint64_t first, uint64_t last, size_t size);

/* How many of those dumps there are, all of which must be whole and right. */
size_t count_right_dumps(void);

/* Makes @folder a tmpfs that only this process and its children see. */
bool mount_small_disk(const char *folder, const char *options);

#endif
