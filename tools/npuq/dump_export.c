// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "dump.h"

static int export_tree(const struct dump_source *source, const char *out)
{
	struct npuq_dump_tree *tree = source->trees[0];
	size_t files, problems;
	int ret, status;

	ret = npuq_dump_tree_export(tree, out, source->order, &files);
	end_progress();
	status = ret ? fail_library() : EXIT_SUCCESS;
	problems = npuq_dump_tree_problems(tree);
	if (source->json)
		return status | print_json(json_pack("{sI sI}", "files", (json_int_t)files,
						     "problems", (json_int_t)problems));
	if (files || !ret) {
		printf("Wrote %zu %s to ", files, files == 1 ? "file" : "files");
		print_safely(stdout, out);
		putchar('\n');
	}
	return status;
}

int dump_export(int argc, char **argv)
{
	struct dump_source source = {};
	const char *out = NULL;
	int status;
	const struct command_option known[] = {
		TEXT_OPTION(&out, "out", 'o', "DIR",
			    "The folder to write to, which is created if it is missing"),
		SOURCE_OPTIONS(&source),
		{},
	};

	parse_command_line(
		argc, argv, known, "PATH --out DIR",
		"Write each tensor as a .npy file, in its original layout and without padding.");
	if (!out)
		return fail_usage(argv[0], "--out is missing");
	status = open_source(&source);
	if (!status)
		status = export_tree(&source, out);
	return close_source(&source) | status;
}
