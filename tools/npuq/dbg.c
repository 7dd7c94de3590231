// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* npuq dbg, and its build command. */
#include <string.h>
#include <sys/stat.h>

#include "command.h"
#include "dbg.h"

struct build_options {
	struct argument model;
	const char *output;
};

static error_t parse_build_option(int key, char *arg, struct argp_state *state)
{
	struct build_options *options = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &options->model;
		return 0;
	case 'o':
		options->output = arg;
		return 0;
	case ARGP_KEY_END:
		if (!options->model.text || !options->output)
			argp_error(state, "give a MODEL, and -o FILE for the result");
		else if (!strcmp(options->output, "-"))
			argp_error(state, "the result goes to a file; 'npuq dbg show' prints it");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

/* The output takes the place of what is there, which must not be the model or a device. */
static int check_output(const struct build_options *options)
{
	struct stat model, output;

	if (stat(options->output, &output))
		return EXIT_SUCCESS;
	if (!S_ISREG(output.st_mode))
		return fail("%s: not a regular file", options->output);
	if (!stat(options->model.text, &model) && model.st_dev == output.st_dev &&
	    model.st_ino == output.st_ino)
		return fail("%s: the output would replace the model", options->output);
	return EXIT_SUCCESS;
}

static int run_build(int argc, char **argv)
{
	static const struct argp_option known[] = {
		{ "output", 'o', "FILE", 0, "The .dbg file to write or replace" },
		{},
	};
	static const struct argp_child children[] = { { &argument_argp }, {} };
	static const struct argp argp = {
		known,
		parse_build_option,
		"MODEL -o FILE",
		"Write debug info for MODEL, a compiled .om or a JSON description.",
		children,
	};
	struct build_options options = {};
	struct npuq_bytes bytes;
	struct npuq_dbg *dbg;
	int ret;

	argp_parse(&argp, argc, argv, 0, NULL, &options);
	if (check_output(&options))
		return EXIT_FAILURE;
	if (npuq_dbg_load(options.model.text, &dbg))
		return fail_library();
	bytes = npuq_dbg_bytes(dbg);
	ret = npuq_file_save(options.output, NPUQ_FILE_REPLACE, bytes.data, bytes.size);
	npuq_dbg_close(dbg);
	return ret ? fail_library() : EXIT_SUCCESS;
}

int run_dbg(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "build", "Write debug info for a compiled model or a JSON description",
		  run_build },
		{ "show", "List a model's operators and their tensors", run_dbg_show },
		{},
	};

	return run_command(commands, "A model's debug info: its tasks, operators and tensors.",
			   argc, argv);
}
