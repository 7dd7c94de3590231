// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "command.h"

#define LONGEST_DURATION_NS 4e18

static void list_commands(FILE *to, const struct command *commands, const char *summary,
			  const char *prefix)
{
	fprintf(to, "Usage: %s COMMAND [OPTION...]\n%s\n\n", prefix, summary);
	for (; commands->name; commands++)
		fprintf(to, "  %-9s %s\n", commands->name, commands->summary);
	fprintf(to, "\nEach command takes --help.\n");
}

int run_command(const struct command *commands, const char *summary, int argc, char **argv)
{
	char whole_name[64];

	if (argc < 2) {
		list_commands(stderr, commands, summary, argv[0]);
		return EXIT_USAGE;
	}
	if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h")) {
		list_commands(stdout, commands, summary, argv[0]);
		return EXIT_SUCCESS;
	}
	for (; commands->name; commands++) {
		if (strcmp(commands->name, argv[1]) != 0)
			continue;
		snprintf(whole_name, sizeof(whole_name), "%s %s", argv[0], commands->name);
		argv[1] = whole_name;
		return commands->run(argc - 1, argv + 1);
	}
	fail("unknown command '%s'; see '%s --help'", argv[1], argv[0]);
	return EXIT_USAGE;
}

int fail(const char *format, ...)
{
	char raw[2048], shown[2048];
	va_list args;

	va_start(args, format);
	vsnprintf(raw, sizeof(raw), format, args);
	va_end(args);
	fprintf(stderr, "npuq: %s\n", npuq_printable(shown, sizeof(shown), raw, strlen(raw)));
	return EXIT_FAILURE;
}

int fail_library(void)
{
	return fail("%s", npuq_last_error());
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

error_t parse_timeout_option(int key, char *arg, struct argp_state *state)
{
	int64_t *timeout_ns = state->input;

	if (key == ARGP_KEY_INIT)
		*timeout_ns = NPUQ_FOREVER;
	else if (key == TIMEOUT_KEY)
		*timeout_ns = parse_duration(state, arg);
	else
		return ARGP_ERR_UNKNOWN;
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

int64_t monotonic_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}
