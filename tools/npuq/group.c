// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* npuq group. */
#include "group.h"

#define NAME_IS_MISSING "name the group"

static int run_create(int argc, char **argv)
{
	struct argument name = { NAME_IS_MISSING };
	struct npuq_group_opts settings = { .flags = NPUQ_OPEN_NEW };
	struct npuq_group *group;
	const struct command_option known[] = {
		SHARED_OPTIONS(&argument_argp, &name),
		SHARED_OPTIONS(&group_settings_argp, &settings),
		{},
	};

	parse_command_line(argc, argv, known, "NAME", "Create a group, and reserve its memory.");
	if (npuq_group_open(name.text, &settings, &group))
		return fail_library();
	return close_group(group, NULL, EXIT_SUCCESS);
}

static int run_remove(int argc, char **argv)
{
	struct argument name = { NAME_IS_MISSING };
	const struct command_option known[] = {
		SHARED_OPTIONS(&argument_argp, &name),
		{},
	};

	parse_command_line(
		argc, argv, known, "NAME",
		"Remove a group. Its messages and records go with the last of its members.");
	return npuq_group_remove(name.text) ? fail_library() : EXIT_SUCCESS;
}

int run_group(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "create", "Create a group", run_create },
		{ "remove", "Remove a group", run_remove },
		{},
	};

	return run_command(commands, "A group is shared memory for mbufs, queues and records.",
			   argc, argv);
}
