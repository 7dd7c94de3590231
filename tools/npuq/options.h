/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Reading a subcommand's command line, from a table that says where each option's value goes. */
#ifndef NPUQ_COMMAND_OPTIONS_H
#define NPUQ_COMMAND_OPTIONS_H

#include <argp.h>
#include <stdbool.h>
#include <stdint.h>

/* An option, a heading for --help, or, with @parse but no name, the next argument. */
struct command_option {
	/* A key of 0 means that it has no short form. */
	struct argp_option help;
	/* Stores what @text says, or exits through argp_error(). */
	void (*parse)(struct argp_state *state, const char *text,
		      const struct command_option *option);
	void *to;
	uint64_t min, max;
	uint32_t bit;
	/* The usage error for an argument that may not be left out. */
	const char *if_missing;
};

struct argument_list {
	/* Null if there are none. Otherwise a null follows the last. */
	char **texts;
	int count;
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
#define BIT_OPTION(value, flag, name, doc) \
	PARSED_OPTION(store_bit, (uint32_t *){ value }, name, 0, NULL, doc, .bit = (flag))
#define NUMBER_OPTION(value, min, max, name, key, argument, doc) \
	PARSED_OPTION(store_u64, (uint64_t *){ value }, name, key, argument, doc, min, max)
#define NUMBER32_OPTION(value, min, max, name, doc) \
	PARSED_OPTION(store_u32, (uint32_t *){ value }, name, 0, "N", doc, min, max)
#define JSON_OPTION(value, doc) FLAG_OPTION(value, "json", 0, doc)
#define ARGUMENT(value, missing)                                                 \
	PARSED_OPTION(store_text, (const char **){ value }, NULL, 0, NULL, NULL, \
		      .if_missing = (missing))
/* All the arguments that are left. */
#define ARGUMENT_LIST(value, missing)                                                     \
	PARSED_OPTION(store_list, (struct argument_list *){ value }, NULL, 0, NULL, NULL, \
		      .if_missing = (missing))

void store_flag(struct argp_state *state, const char *text, const struct command_option *option);
void store_text(struct argp_state *state, const char *text, const struct command_option *option);
void store_time(struct argp_state *state, const char *text, const struct command_option *option);
void store_bit(struct argp_state *state, const char *text, const struct command_option *option);
void store_u32(struct argp_state *state, const char *text, const struct command_option *option);
void store_u64(struct argp_state *state, const char *text, const struct command_option *option);
void store_list(struct argp_state *state, const char *text, const struct command_option *option);

/* Exits after --help or a usage error. @options end with an empty one. */
void parse_command_line(int argc, char **argv, const struct command_option *options,
			const char *arguments, const char *doc);

/* Prints a usage error as argp does, and returns EXIT_USAGE. */
int fail_usage(char *command, const char *message);

/* Reads a time such as 250ms, 1.5s or 2m, in nanoseconds, or exits with a usage error. */
int64_t parse_duration(struct argp_state *state, const char *text);

#endif
