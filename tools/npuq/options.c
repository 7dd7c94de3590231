// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "command.h"

#define LONGEST_DURATION_NS 4e18
#define MAX_OPTIONS 16

/* A table of options as argp takes it, and beside each entry the row that it came from. */
struct command_line {
	struct argp_option own[MAX_OPTIONS + 1];
	const struct command_option *own_rows[MAX_OPTIONS];
	struct argp_child children[MAX_OPTIONS + 1];
	void *child_inputs[MAX_OPTIONS];
	size_t own_count, child_count;
};

static error_t parse_key(int key, char *text, struct argp_state *state)
{
	const struct command_line *line = state->input;

	for (size_t i = 0; key == ARGP_KEY_INIT && i < line->child_count; i++)
		state->child_inputs[i] = line->child_inputs[i];
	for (size_t i = 0; i < line->own_count; i++) {
		if (line->own[i].name && line->own[i].key == key) {
			line->own_rows[i]->parse(state, text, line->own_rows[i]);
			return 0;
		}
	}
	return ARGP_ERR_UNKNOWN;
}

void parse_command_line(int argc, char **argv, const struct command_option *options,
			const char *arguments, const char *doc)
{
	struct command_line line = {};
	const struct argp argp = { line.own, parse_key, arguments, doc, line.children };

	for (const struct command_option *row = options; row->help.doc || row->shared; row++) {
		assert(row - options < MAX_OPTIONS);
		if (row->shared) {
			line.children[line.child_count].argp = row->shared;
			line.child_inputs[line.child_count++] = row->to;
			continue;
		}
		line.own[line.own_count] = row->help;
		if (row->help.name && !row->help.key)
			line.own[line.own_count].key = OPTION_OWN + (int)line.own_count;
		line.own_rows[line.own_count++] = row;
	}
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

void store_number(struct argp_state *state, const char *text, const struct command_option *option)
{
	*(uint64_t *)option->to = parse_number(state, text, option->min, option->max);
}

uint64_t parse_number(struct argp_state *state, const char *text, uint64_t min, uint64_t max)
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

error_t parse_json_option(int key, char *arg, struct argp_state *state)
{
	if (key != JSON_KEY)
		return ARGP_ERR_UNKNOWN;
	*(bool *)state->input = true;
	return 0;
}

static error_t parse_argument(int key, char *arg, struct argp_state *state)
{
	struct argument *argument = state->input;

	if (key == ARGP_KEY_ARG && !argument->text)
		argument->text = arg;
	else if (key == ARGP_KEY_NO_ARGS && argument->if_missing)
		argp_error(state, "%s", argument->if_missing);
	else
		return ARGP_ERR_UNKNOWN;
	return 0;
}

const struct argp argument_argp = { .parser = parse_argument };

static error_t parse_argument_list(int key, char *arg, struct argp_state *state)
{
	struct argument_list *list = state->input;

	if (key != ARGP_KEY_ARGS)
		return ARGP_ERR_UNKNOWN;
	*list = (struct argument_list){ state->argv + state->next, state->argc - state->next };
	return 0;
}

const struct argp argument_list_argp = { .parser = parse_argument_list };
