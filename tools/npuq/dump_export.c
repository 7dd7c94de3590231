// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "dump.h"

struct export_args {
	struct dump_source source;
	const char *out;
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct export_args *args = state->input;

	if (key == ARGP_KEY_INIT)
		state->child_inputs[0] = &args->source;
	else if (key == 'o')
		args->out = text;
	else if (key == ARGP_KEY_END && !args->out)
		argp_error(state, "--out is missing");
	else
		return ARGP_ERR_UNKNOWN;
	return 0;
}

static int export_tree(const struct export_args *args)
{
	struct npuq_dump_tree *tree = args->source.trees[0];
	size_t files, problems;
	int ret, status;

	ret = npuq_dump_tree_export(tree, args->out, args->source.order, &files);
	end_progress();
	status = ret ? fail_library() : EXIT_SUCCESS;
	problems = npuq_dump_tree_problems(tree);
	if (args->source.json)
		return status | print_json(json_pack("{sI sI}", "files", (json_int_t)files,
						     "problems", (json_int_t)problems));
	if (files || !ret) {
		printf("Wrote %zu %s to ", files, files == 1 ? "file" : "files");
		print_safely(stdout, args->out);
		putchar('\n');
	}
	return status;
}

int dump_export(int argc, char **argv)
{
	static const struct argp_option options[] = {
		{ "out", 'o', "DIR", 0,
		  "The folder to write to, which is created if it is missing" },
		{},
	};
	static const struct argp argp = {
		options, parse_option, "PATH --out DIR",
		"Write each tensor as a .npy file, in its original layout and without padding.",
		dump_source_argp
	};
	struct export_args args = { .source.paths_wanted = 1 };
	int status;

	argp_parse(&argp, argc, argv, 0, NULL, &args);
	status = open_source(&args.source);
	if (!status)
		status = export_tree(&args);
	return close_source(&args.source) | status;
}
