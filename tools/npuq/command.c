// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "command.h"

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

int64_t monotonic_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}
