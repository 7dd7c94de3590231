// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* npuq group. */
#include "group.h"

#define NAME_IS_MISSING "name the group"

static int run_create(int argc, char **argv)
{
	const char *name = NULL;
	struct npuq_group_opts settings = { sizeof(settings), NPUQ_OPEN_NEW };
	struct npuq_group *group;
	const struct command_option known[] = {
		ARGUMENT(&name, NAME_IS_MISSING),
		GROUP_SETTINGS(&settings),
		{},
	};

	parse_command_line(argc, argv, known, "NAME", "Create a group, and reserve its memory.");
	if (npuq_group_open(name, &settings, &group))
		return fail_library();
	return close_group(group, NULL, EXIT_SUCCESS);
}

static int run_remove(int argc, char **argv)
{
	const char *name = NULL;
	const struct command_option known[] = {
		ARGUMENT(&name, NAME_IS_MISSING),
		{},
	};

	parse_command_line(
		argc, argv, known, "NAME",
		"Remove a group. Its messages and records go with the last of its members.");
	return npuq_group_remove(name) ? fail_library() : EXIT_SUCCESS;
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
