// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* npuq dbg, and its build command. */
#include <sys/stat.h>

#include "command.h"
#include "dbg.h"

/* The output takes the place of what is there, which must not be the model or a device. */
static int check_output(const char *path, const char *model_path)
{
	struct stat model, output;

	if (stat(path, &output))
		return EXIT_SUCCESS;
	if (!S_ISREG(output.st_mode))
		return fail("%s: not a regular file", path);
	if (!stat(model_path, &model) && model.st_dev == output.st_dev &&
	    model.st_ino == output.st_ino)
		return fail("%s: the output would replace the model", path);
	return EXIT_SUCCESS;
}

static int run_build(int argc, char **argv)
{
	const char *model = NULL, *output = NULL;
	struct npuq_bytes bytes;
	struct npuq_dbg *dbg;
	int ret;
	const struct command_option known[] = {
		TEXT_OPTION(&output, "output", 'o', "FILE", "The .dbg file to write or replace"),
		ARGUMENT(&model, NULL),
		{},
	};

	parse_command_line(argc, argv, known, "MODEL -o FILE",
			   "Write debug info for MODEL, a compiled .om or a JSON description.");
	if (!model || !output)
		return fail_usage(argv[0], "give a MODEL, and -o FILE for the result");
	if (is_stdout(output))
		return fail_usage(argv[0], "the result goes to a file; 'npuq dbg show' prints it");
	if (check_output(output, model))
		return EXIT_FAILURE;
	if (npuq_dbg_load(model, &dbg))
		return fail_library();
	if (npuq_dbg_is_dynamic(dbg)) {
		npuq_dbg_close(dbg);
		return fail(
			"%s: a dynamic-shape model has no fixed task list, and so no .dbg; give the .om itself wherever one is wanted",
			model);
	}
	bytes = npuq_dbg_bytes(dbg);
	ret = npuq_file_save(output, NPUQ_FILE_REPLACE, bytes.data, bytes.size);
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
