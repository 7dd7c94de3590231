/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the subcommands share. */
#ifndef NPUQ_COMMAND_H
#define NPUQ_COMMAND_H

#include <argp.h>
#include <stdlib.h>

#include <npuq-command.h>
#include <npuq.h>

#include "output.h"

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

/* Reads a time such as 250ms, 1.5s or 2m, in nanoseconds, or exits with a usage error. */
int64_t parse_duration(struct argp_state *state, const char *text);

/* Above the keys that subcommands give their own options. */
enum {
	JSON_KEY = 0x300,
	TIMEOUT_KEY
};

error_t parse_json_option(int key, char *arg, struct argp_state *state);
error_t parse_timeout_option(int key, char *arg, struct argp_state *state);

#define OPTION_ARGP(parser, ...) \
	(&(const struct argp){ (const struct argp_option[]){ { __VA_ARGS__ }, {} }, parser })

/*
 * Children for argp, each with the subcommand's own words for --help. Inside a function they cannot
 * be static. The inputs are a bool, and nanoseconds in an int64_t, by default NPUQ_FOREVER.
 */
#define JSON_ARGP(help) OPTION_ARGP(parse_json_option, "json", JSON_KEY, NULL, 0, help)
#define TIMEOUT_ARGP(help) \
	OPTION_ARGP(parse_timeout_option, "timeout", TIMEOUT_KEY, "TIME", 0, help)

struct argument {
	/* The usage error; null if the argument may be left out. */
	const char *if_missing;
	const char *text;
};

/* The argp child for a subcommand's one argument. Its input is a struct argument. */
extern const struct argp argument_argp;

int64_t monotonic_ns(void);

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
