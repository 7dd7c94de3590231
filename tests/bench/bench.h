/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * What the benchmarks share. A benchmark calls bench_init(), then bench_run() for each row.
 *
 * A machine's speed drifts, so the contenders of a row take turns, round after round, and npuq is
 * judged by the median of its per-round ratios to a peer. A missed target is printed and is no
 * failure; a wrong result is one, and ends the benchmark through err() or errx().
 */
#ifndef NPUQ_BENCH_H
#define NPUQ_BENCH_H

#include <stdbool.h>
#include <stdint.h>

#define BENCH_MAX_CONTENDERS 10

struct bench_row;

struct bench_contender {
	/* What --contenders selects. */
	const char *name;
	/* Does one round's work, verifies it, and returns the figure in the row's unit. */
	double (*measure)(const struct bench_row *row, const struct bench_contender *self);
	/* For measure() to read. */
	const void *data;
	/* Shown for comparison, but the target does not speak of it. */
	bool aside;
};

struct bench_row {
	/* What --rows selects. */
	const char *name;
	const char *title;
	const char *unit;
	/* The figure is a cost, such as a time or a size, and not a rate. */
	bool lower_is_better;
	/*
	 * npuq's figure over the best peer's should be at least this, or for a cost at most this.
	 * Zero sets no target.
	 */
	double target;
	/* Zero means 5; --rounds overrides it. */
	unsigned int rounds;
	/* For measure() to read. */
	const void *data;
	/* npuq first, then its peers. */
	struct bench_contender contenders[BENCH_MAX_CONTENDERS];
};

/* Takes --rows, --contenders and --rounds from the command line; exits on wrong usage. */
void bench_init(int argc, char **argv);

/* Whether --rows wants @name. bench_run() asks too; this is for skipping a costly set-up. */
bool bench_wants_row(const char *name);

/*
 * For work that passes memory between processors, which a virtual machine's host may move at any
 * time. From now on, rounds are reported by whether the first two were near or far, and one during
 * which that changes is done again.
 */
void bench_sort_rounds_by_distance(void);

/* Keeps the calling thread to the first or the second processor that it may use. */
void bench_pin(unsigned int which);

/* Measures and prints @row. */
void bench_run(const struct bench_row *row);

/* The monotonic clock. */
uint64_t bench_now_ns(void);

/* The seconds since bench_now_ns() returned @start_ns. */
double bench_seconds_since(uint64_t start_ns);

/* The median of @count values, which it sorts. */
double bench_median(double *values, unsigned int count);

/*
 * Runs a peer that times itself, such as a Python script, and returns the number that it prints.
 * @argv[0] is looked for on $PATH.
 */
double bench_program_figure(const char *const *argv);

/* Makes the compiler assume that @pointer's memory is read, so that the work on it stays. */
static inline void bench_keep(const void *pointer)
{
	__asm__ volatile("" : : "r"(pointer) : "memory");
}

/* Creates @path and its missing parents, or exits. */
void bench_make_folders(const char *path);

#endif
