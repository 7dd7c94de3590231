// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* npuq trace, and its subcommands that work on files. */
#include <string.h>

#include "trace.h"

#define NAME_A_FILE "name a file"

static int load_and_report(struct argument_list paths, const char *out, bool json)
{
	struct npuq_trace *trace;

	if (npuq_trace_load((const char *const *)paths.texts, paths.count, &trace))
		return fail_library();
	return report_trace(trace, out, json);
}

static int trace_show(int argc, char **argv)
{
	struct argument_list paths = {};
	bool json = false;
	const struct command_option known[] = {
		ARGUMENT_LIST(&paths, NAME_A_FILE),
		JSON_OPTION(&json, "Print JSON"),
		{},
	};

	parse_command_line(argc, argv, known, "TRACE...",
			   "Print the time of each operator, queue and channel, with percentiles.");
	return load_and_report(paths, NULL, json);
}

static int trace_merge(int argc, char **argv)
{
	struct argument_list paths = {};
	const char *out = "merged.json";
	bool json = false;
	const struct command_option known[] = {
		TEXT_OPTION(&out, "out", 'o', "FILE", "Where the trace goes; default merged.json"),
		ARGUMENT_LIST(&paths, NAME_A_FILE),
		JSON_OPTION(&json, "Print the figures as JSON"),
		{},
	};

	parse_command_line(
		argc, argv, known, "TRACE...",
		"Put traces from several hosts on one timeline, with arrows between them.");
	return load_and_report(paths, out, json);
}

static int intern_model(struct npuq_names *names, const char *path)
{
	struct npuq_node_names *rows;
	struct npuq_dbg *dbg;
	int status = EXIT_SUCCESS;

	if (npuq_dbg_load(path, &dbg))
		return fail_library();
	rows = calloc(npuq_dbg_op_count(dbg) + 1ULL, sizeof(*rows));
	if (!rows)
		status = fail("out of memory");
	else if (npuq_names_intern_dbg(names, dbg, rows))
		status = fail_library();
	free(rows);
	npuq_dbg_close(dbg);
	return status;
}

static int print_dictionary(FILE *to, void *names)
{
	return npuq_names_print(names, to) ? fail_library() : EXIT_SUCCESS;
}

static int trace_names(int argc, char **argv)
{
	struct argument_list paths = {};
	const char *out = "-";
	struct npuq_names *names;
	int status = EXIT_SUCCESS;
	const struct command_option known[] = {
		TEXT_OPTION(&out, "out", 'o', "FILE", "Where the dictionary goes; default stdout"),
		ARGUMENT_LIST(&paths, NAME_A_FILE),
		{},
	};

	parse_command_line(
		argc, argv, known, "MODEL...",
		"Write the dictionary of the ids of a model's names. MODEL is a .dbg, .om or JSON.");
	if (npuq_names_create(&names))
		return fail_library();
	for (int i = 0; !status && i < paths.count; i++)
		status = intern_model(names, paths.texts[i]);
	if (!status)
		status = print_to_file(out, print_dictionary, names);
	npuq_names_destroy(names);
	return status;
}

int run_trace(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "record", "Record a group's timeline; the default", trace_record },
		{ "show", "Print a trace's times, with percentiles", trace_show },
		{ "merge", "Join traces from several hosts", trace_merge },
		{ "names", "Write a model's dictionary of name ids", trace_names },
		{},
	};

	if (argc < 2 || (argv[1][0] == '-' && strcmp(argv[1], "--help") && strcmp(argv[1], "-h")))
		return trace_record(argc, argv);
	return run_command(commands, "Timelines for Perfetto.", argc, argv);
}
