/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Reading a subcommand's command line, from a table that says where each option's value goes. */
#ifndef NPUQ_COMMAND_OPTIONS_H
#define NPUQ_COMMAND_OPTIONS_H

#include <argp.h>
#include <stdbool.h>
#include <stdint.h>

/* One option, a heading for --help, or an argp that several subcommands share. */
struct command_option {
	/* A key of 0 means that it has no short form. */
	struct argp_option help;
	/* Stores what @text says, or exits through argp_error(). */
	void (*parse)(struct argp_state *state, const char *text,
		      const struct command_option *option);
	const struct argp *shared;
	/* Where the value goes, or the shared argp's input. */
	void *to;
	uint64_t min, max;
};

#define PARSED_OPTION(function, value, name, key, argument, doc, ...)                 \
	{                                                                             \
		{ name, key, argument, 0, doc }, function, .to = (value), __VA_ARGS__ \
	}
#define FLAG_OPTION(value, name, key, doc) \
	PARSED_OPTION(store_flag, (bool *){ value }, name, key, NULL, doc)
#define TEXT_OPTION(value, name, key, argument, doc) \
	PARSED_OPTION(store_text, (const char **){ value }, name, key, argument, doc)
#define TIME_OPTION(value, name, key, doc) \
	PARSED_OPTION(store_time, (int64_t *){ value }, name, key, "TIME", doc)
#define NUMBER_OPTION(value, min, max, name, key, argument, doc) \
	PARSED_OPTION(store_number, (uint64_t *){ value }, name, key, argument, doc, min, max)
#define SHARED_OPTIONS(argp, input)             \
	{                                       \
		.shared = (argp), .to = (input) \
	}
#define JSON_OPTION(value, doc) SHARED_OPTIONS(JSON_ARGP(doc), (bool *){ value })

void store_flag(struct argp_state *state, const char *text, const struct command_option *option);
void store_text(struct argp_state *state, const char *text, const struct command_option *option);
void store_time(struct argp_state *state, const char *text, const struct command_option *option);
void store_number(struct argp_state *state, const char *text, const struct command_option *option);

/* Exits after --help or a usage error. @options end with an empty one. */
void parse_command_line(int argc, char **argv, const struct command_option *options,
			const char *arguments, const char *doc);

/* Prints a usage error as argp does, and returns EXIT_USAGE. */
int fail_usage(char *command, const char *message);

/* Reads an option's whole number, with an optional K, M, G or T, or exits with a usage error. */
uint64_t parse_number(struct argp_state *state, const char *text, uint64_t min, uint64_t max);

/* Reads a time such as 250ms, 1.5s or 2m, in nanoseconds, or exits with a usage error. */
int64_t parse_duration(struct argp_state *state, const char *text);

/* Above the keys that subcommands give their own options. */
#define JSON_KEY 0x300

error_t parse_json_option(int key, char *arg, struct argp_state *state);

/* With the subcommand's own words for --help. Inside a function it cannot be static. */
#define JSON_ARGP(doc)                                                                  \
	(&(const struct argp){                                                          \
		(const struct argp_option[]){ { "json", JSON_KEY, NULL, 0, doc }, {} }, \
		parse_json_option })

struct argument {
	/* The usage error; null if the argument may be left out. */
	const char *if_missing;
	const char *text;
};

/* The argp child for a subcommand's one argument. Its input is a struct argument. */
extern const struct argp argument_argp;

struct argument_list {
	/* Null if there are none. Otherwise a null follows the last. */
	char **texts;
	int count;
};

/* The argp child for all the arguments that are left. Its input is a struct argument_list. */
extern const struct argp argument_list_argp;

#endif
