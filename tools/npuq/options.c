// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "command.h"

#define LONGEST_DURATION_NS 4e18
#define MAX_ROWS 32
/* The first key for options that have no short form. */
#define FIRST_LONG_KEY 0x100

/* A table's options as argp takes them, the row that each came from, and its arguments. */
struct command_line {
	struct argp_option help[MAX_ROWS + 1];
	const struct command_option *options[MAX_ROWS], *arguments[MAX_ROWS + 1];
	size_t option_count, argument_count, arguments_read;
};

static error_t parse_key(int key, char *text, struct argp_state *state)
{
	struct command_line *line = state->input;
	const struct command_option *argument = line->arguments[line->arguments_read];

	if (key == ARGP_KEY_END && argument && argument->if_missing)
		argp_error(state, "%s", argument->if_missing);
	if (key == ARGP_KEY_ARG && argument) {
		argument->parse(state, text, argument);
		line->arguments_read++;
		return 0;
	}
	for (size_t i = 0; i < line->option_count; i++) {
		if (line->help[i].name && line->help[i].key == key) {
			line->options[i]->parse(state, text, line->options[i]);
			return 0;
		}
	}
	return ARGP_ERR_UNKNOWN;
}

void parse_command_line(int argc, char **argv, const struct command_option *options,
			const char *arguments, const char *doc)
{
	struct command_line line = {};
	struct argp argp = { NULL, parse_key, arguments, doc };

	for (const struct command_option *row = options; row->help.doc || row->parse; row++) {
		assert(row - options < MAX_ROWS);
		if (row->parse && !row->help.name) {
			line.arguments[line.argument_count++] = row;
			continue;
		}
		line.help[line.option_count] = row->help;
		if (row->help.name && !row->help.key)
			line.help[line.option_count].key = FIRST_LONG_KEY + (int)line.option_count;
		line.options[line.option_count++] = row;
	}
	/* glibc's --help leaks if it is given an empty list. */
	if (line.option_count)
		argp.options = line.help;
	argp_parse(&argp, argc, argv, 0, NULL, &line);
}

int fail_usage(char *command, const char *message)
{
	fprintf(stderr, "%s: %s\n", command, message);
	argp_help(&(struct argp){}, stderr, ARGP_HELP_SEE, command);
	return EXIT_USAGE;
}

void store_flag(struct argp_state *state, const char *text, const struct command_option *option)
{
	*(bool *)option->to = true;
}

void store_text(struct argp_state *state, const char *text, const struct command_option *option)
{
	*(const char **)option->to = text;
}

void store_time(struct argp_state *state, const char *text, const struct command_option *option)
{
	*(int64_t *)option->to = parse_duration(state, text);
}

void store_bit(struct argp_state *state, const char *text, const struct command_option *option)
{
	*(uint32_t *)option->to |= option->bit;
}

void store_list(struct argp_state *state, const char *text, const struct command_option *option)
{
	int first = state->next - 1;

	*(struct argument_list *)option->to =
		(struct argument_list){ state->argv + first, state->argc - first };
	state->next = state->argc;
}

/* A whole number, with an optional K, M, G or T. */
static uint64_t parse_number(struct argp_state *state, const char *text, uint64_t min, uint64_t max)
{
	static const char units[] = "KMGT";
	const char *unit;
	int shift = 0;
	uint64_t number;
	char *end;

	errno = 0;
	number = strtoull(text, &end, 10);
	unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
	if (unit) {
		shift = 10 * (int)(unit - units + 1);
		end += strcasecmp(end + 1, "iB") ? 1 : 3;
	}
	if (!isdigit((unsigned char)*text) || *end || errno || number > max >> shift ||
	    number << shift < min)
		argp_error(state, "'%s' is not a whole number from %" PRIu64 " to %" PRIu64, text,
			   min, max);
	return number << shift;
}

void store_u32(struct argp_state *state, const char *text, const struct command_option *option)
{
	*(uint32_t *)option->to = parse_number(state, text, option->min, option->max);
}

void store_u64(struct argp_state *state, const char *text, const struct command_option *option)
{
	*(uint64_t *)option->to = parse_number(state, text, option->min, option->max);
}

int64_t parse_duration(struct argp_state *state, const char *text)
{
	static const struct {
		const char *name;
		double ns;
	} units[] = { { "ns", 1 }, { "us", 1e3 }, { "ms", 1e6 },  { "s", 1e9 },
		      { "", 1e9 }, { "m", 60e9 }, { "h", 3600e9 } };
	char *unit;
	double number = strtod(text, &unit);

	for (size_t i = 0; i < sizeof(units) / sizeof(*units); i++)
		if (isdigit((unsigned char)*text) && !strcasecmp(unit, units[i].name) &&
		    number * units[i].ns < LONGEST_DURATION_NS)
			return (int64_t)(number * units[i].ns);
	argp_error(state, "'%s' is not a time such as 250ms, 1.5s or 2m", text);
	return 0;
}
