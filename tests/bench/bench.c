// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <argp.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "bench.h"
#include "distance.h"

#define DEFAULT_ROUNDS 5
#define MAX_ROUNDS 200
#define MAX_TRIES 10

static struct {
	const char *rows;
	const char *contenders;
	unsigned int rounds;
} chosen;

/* One contender's figure in each round. */
struct series {
	const struct bench_contender *contender;
	double figures[MAX_ROUNDS];
};

static bool by_distance;

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	unsigned long rounds;
	char *end;

	switch (key) {
	case 'r':
		chosen.rows = value;
		return 0;
	case 'c':
		chosen.contenders = value;
		return 0;
	case 'n':
		rounds = strtoul(value, &end, 10);
		if (*end || !rounds || rounds > MAX_ROUNDS)
			argp_error(state, "--rounds takes a number from 1 to %d", MAX_ROUNDS);
		chosen.rounds = rounds;
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

void bench_init(int argc, char **argv)
{
	static const struct argp_option options[] = {
		{ "rows", 'r', "NAME,...", 0, "Run only these rows" },
		{ "contenders", 'c', "NAME,...", 0, "Run only these contenders" },
		{ "rounds", 'n', "N", 0, "Measure each contender N times" },
		{ 0 },
	};
	static const struct argp argp = { options, parse_option };

	argp_err_exit_status = 2;
	argp_parse(&argp, argc, argv, 0, NULL, NULL);
	setlinebuf(stdout);
}

/* A null @list holds every name. */
static bool is_listed(const char *list, const char *name)
{
	if (!list)
		return true;
	while (*list) {
		size_t length = strcspn(list, ",");

		if (length == strlen(name) && !strncmp(list, name, length))
			return true;
		list += length + (list[length] == ',');
	}
	return false;
}

bool bench_wants_row(const char *name)
{
	return is_listed(chosen.rows, name);
}

uint64_t bench_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

double bench_seconds_since(uint64_t start_ns)
{
	return (double)(bench_now_ns() - start_ns) / 1e9;
}

static int compare_doubles(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

double bench_median(double *values, unsigned int count)
{
	qsort(values, count, sizeof(*values), compare_doubles);
	return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

static double median_ratio(const struct series *ours, const struct series *peer,
			   unsigned int rounds)
{
	double ratios[MAX_ROUNDS];

	for (unsigned int round = 0; round < rounds; round++)
		ratios[round] = ours->figures[round] / peer->figures[round];
	return bench_median(ratios, rounds);
}

static void print_figures(const struct bench_row *row, struct series series, unsigned int rounds)
{
	double median = bench_median(series.figures, rounds);

	printf("  %-18s %10.5g %-8s (%.5g to %.5g)", series.contender->name, median, row->unit,
	       series.figures[0], series.figures[rounds - 1]);
}

static bool is_worse(const struct bench_row *row, double ratio, double than)
{
	return row->lower_is_better ? ratio > than : ratio < than;
}

static void print_row(const struct bench_row *row, const struct series *series, unsigned int count,
		      unsigned int rounds)
{
	bool has_npuq = series[0].contender == &row->contenders[0];
	const char *best_peer = NULL;
	double worst_ratio = 0;

	for (unsigned int i = 0; i < count; i++) {
		print_figures(row, series[i], rounds);
		if (has_npuq && i) {
			double ratio = median_ratio(&series[0], &series[i], rounds);

			printf("  %s is %.3gx", series[0].contender->name, ratio);
			if (!series[i].contender->aside &&
			    (!best_peer || is_worse(row, ratio, worst_ratio))) {
				best_peer = series[i].contender->name;
				worst_ratio = ratio;
			}
		}
		putchar('\n');
	}
	if (best_peer && row->target)
		printf("  target: at %s %.3gx; %.3gx %s: %s\n",
		       row->lower_is_better ? "most" : "least", row->target, worst_ratio, best_peer,
		       is_worse(row, worst_ratio, row->target) ? "MISSED" : "met");
}

void bench_sort_rounds_by_distance(void)
{
	by_distance = true;
}

static void measure_all(const struct bench_row *row, struct series *series, unsigned int count,
			unsigned int round)
{
	/* Every other round runs backwards, so that going first favours no one. */
	for (unsigned int turn = 0; turn < count; turn++) {
		struct series *next = &series[round % 2 ? count - 1 - turn : turn];

		next->figures[round] = next->contender->measure(row, next->contender);
	}
}

/* Returns the distance that it ran at, if that matters. */
static const char *run_round(const struct bench_row *row, struct series *series, unsigned int count,
			     unsigned int round)
{
	for (unsigned int try = 0; try < MAX_TRIES; try++) {
		bool near = by_distance && processors_are_near();

		measure_all(row, series, count, round);
		if (!by_distance)
			return "";
		if (near == processors_are_near())
			return near ? "near" : "far";
	}
	return "changing";
}

/* Prints the rounds in the same state as round @first, and strikes them off @states. */
static void print_alike(const struct bench_row *row, const struct series *series,
			unsigned int count, const char **states, unsigned int first)
{
	struct series alike[BENCH_MAX_CONTENDERS];
	const char *state = states[first];
	unsigned int rounds = 0;

	for (unsigned int round = first; round < MAX_ROUNDS; round++) {
		if (!states[round] || strcmp(states[round], state) != 0)
			continue;
		for (unsigned int i = 0; i < count; i++) {
			alike[i].contender = series[i].contender;
			alike[i].figures[rounds] = series[i].figures[round];
		}
		states[round] = NULL;
		rounds++;
	}
	printf("%s: %s (%s%smedian of %u)\n", row->name, row->title, state, *state ? ", " : "",
	       rounds);
	print_row(row, alike, count, rounds);
}

void bench_run(const struct bench_row *row)
{
	unsigned int rounds = chosen.rounds ?: row->rounds ?: DEFAULT_ROUNDS, count = 0;
	struct series series[BENCH_MAX_CONTENDERS];
	const char *states[MAX_ROUNDS] = {};

	if (rounds > MAX_ROUNDS)
		errx(1, "%s: more than %d rounds", row->name, MAX_ROUNDS);
	for (unsigned int i = 0; i < BENCH_MAX_CONTENDERS && row->contenders[i].name; i++)
		if (is_listed(chosen.contenders, row->contenders[i].name))
			series[count++].contender = &row->contenders[i];
	if (!count || !bench_wants_row(row->name))
		return;

	for (unsigned int round = 0; round < rounds; round++)
		states[round] = run_round(row, series, count, round);
	for (unsigned int round = 0; round < rounds; round++)
		if (states[round])
			print_alike(row, series, count, states, round);
}

double bench_program_figure(const char *const *argv)
{
	posix_spawn_file_actions_t actions;
	char text[64] = "", *end;
	int ends[2], status;
	double figure;
	FILE *output;
	pid_t pid;

	if (pipe2(ends, O_CLOEXEC))
		err(1, "pipe");
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	errno = posix_spawnp(&pid, argv[0], &actions, NULL, (char *const *)argv, environ);
	if (errno)
		err(1, "%s", argv[0]);
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);

	output = fdopen(ends[0], "r");
	if (!output)
		err(1, "fdopen");
	text[fread(text, 1, sizeof(text) - 1, output)] = '\0';
	fclose(output);
	figure = strtod(text, &end);
	if (waitpid(pid, &status, 0) != pid || status || end == text)
		errx(1, "%s failed, or printed no number", argv[0]);
	return figure;
}

void bench_make_folders(const char *path)
{
	char prefix[PATH_MAX];

	for (const char *end = path; *end;) {
		end = strchrnul(end + 1, '/');
		snprintf(prefix, sizeof(prefix), "%.*s", (int)(end - path), path);
		if (mkdir(prefix, 0700) && errno != EEXIST)
			err(1, "%s", prefix);
	}
}
