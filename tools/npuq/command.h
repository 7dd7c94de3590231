/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the subcommands share. */
#ifndef NPUQ_COMMAND_H
#define NPUQ_COMMAND_H

#include <argp.h>
#include <stdlib.h>

#include <jansson.h>
#include <npuq.h>

#define EXIT_USAGE 2

struct command {
	const char *name;
	const char *summary;
	/* argv[0] is the whole command, such as "npuq dbg show". Returns the exit status. */
	int (*run)(int argc, char **argv);
};

/* Runs the entry of @commands, which ends with an empty one, that argv[1] names. */
int run_command(const struct command *commands, const char *summary, int argc, char **argv);

/* Both print to stderr and return EXIT_FAILURE; the second prints npuq_last_error(). */
int fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
int fail_library(void);

/* Reads an option's whole number, with an optional K, M, G or T, or exits with a usage error. */
uint64_t parse_number(struct argp_state *state, const char *text, uint64_t min, uint64_t max);

/* Prints @json to stdout and releases it. Returns the exit status. */
int print_json(json_t *json);

/* A JSON string for any bytes: those that are not UTF-8 go through npuq_printable(). */
json_t *json_text(const char *text, size_t length);

/* A JSON number, or from 2^63 on, where Jansson's end, a string of its digits. */
json_t *json_count(uint64_t number);

int run_channel(int argc, char **argv);
int run_collect(int argc, char **argv);
int run_config(int argc, char **argv);
int run_dbg(int argc, char **argv);
int run_dump(int argc, char **argv);
int run_group(int argc, char **argv);
int run_queue(int argc, char **argv);
int run_recv(int argc, char **argv);
int run_route(int argc, char **argv);
int run_send(int argc, char **argv);
int run_status(int argc, char **argv);
int run_top(int argc, char **argv);
int run_trace(int argc, char **argv);
int run_trigger(int argc, char **argv);

#endif
