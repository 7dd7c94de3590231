// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* npuq trace, and its subcommands that work on files. */
#include <string.h>

#include "trace.h"

struct options {
	const char *const *paths;
	unsigned int count;
	const char *out;
	bool json;
};

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct options *options = state->input;

	switch (key) {
	case 'o':
		options->out = arg;
		return 0;
	case ARGP_KEY_ARGS:
		options->paths = (const char *const *)state->argv + state->next;
		options->count = state->argc - state->next;
		return 0;
	case ARGP_KEY_NO_ARGS:
		argp_error(state, "name a file");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static error_t parse_report_option(int key, char *arg, struct argp_state *state)
{
	if (key == ARGP_KEY_INIT)
		state->child_inputs[0] = &((struct options *)state->input)->json;
	return parse_option(key, arg, state);
}

static int load_and_report(const struct options *options)
{
	struct npuq_trace *trace;

	if (npuq_trace_load(options->paths, options->count, &trace))
		return fail_library();
	return report_trace(trace, options->out, options->json);
}

static int trace_show(int argc, char **argv)
{
	const struct argp_child children[] = { { JSON_ARGP("Print JSON") }, {} };
	const struct argp argp = {
		NULL, parse_report_option, "TRACE...",
		"Print the time of each operator, queue and channel, with percentiles.", children
	};
	struct options options = {};

	argp_parse(&argp, argc, argv, 0, NULL, &options);
	return load_and_report(&options);
}

static int trace_merge(int argc, char **argv)
{
	static const struct argp_option known[] = {
		{ "out", 'o', "FILE", 0, "Where the trace goes; default merged.json" },
		{},
	};
	const struct argp_child children[] = { { JSON_ARGP("Print the figures as JSON") }, {} };
	const struct argp argp = {
		known, parse_report_option, "TRACE...",
		"Put traces from several hosts on one timeline, with arrows between them.", children
	};
	struct options options = { .out = "merged.json" };

	argp_parse(&argp, argc, argv, 0, NULL, &options);
	return load_and_report(&options);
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
	static const struct argp_option known[] = {
		{ "out", 'o', "FILE", 0, "Where the dictionary goes; default stdout" },
		{},
	};
	static const struct argp argp = {
		known, parse_option, "MODEL...",
		"Write the dictionary of the ids of a model's names. MODEL is a .dbg, .om or JSON."
	};
	struct options options = { .out = "-" };
	struct npuq_names *names;
	int status = EXIT_SUCCESS;

	argp_parse(&argp, argc, argv, 0, NULL, &options);
	if (npuq_names_create(&names))
		return fail_library();
	for (unsigned int i = 0; !status && i < options.count; i++)
		status = intern_model(names, options.paths[i]);
	if (!status)
		status = print_to_file(options.out, print_dictionary, names);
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
