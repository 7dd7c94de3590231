// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* npuq group. */
#include "group.h"

#define NAME_IS_MISSING "name the group"

struct options {
	struct argument name;
	struct npuq_group_opts settings;
};

static error_t parse_create_option(int key, char *arg, struct argp_state *state)
{
	struct options *options = state->input;

	if (key != ARGP_KEY_INIT)
		return ARGP_ERR_UNKNOWN;
	state->child_inputs[0] = &options->name;
	state->child_inputs[1] = &options->settings;
	return 0;
}

static int run_create(int argc, char **argv)
{
	static const struct argp_child children[] = { { &argument_argp },
						      { &group_settings_argp },
						      {} };
	static const struct argp argp = { NULL, parse_create_option, "NAME",
					  "Create a group, and reserve its memory.", children };
	struct options options = { { NAME_IS_MISSING }, { .flags = NPUQ_OPEN_NEW } };
	struct npuq_group *group;

	argp_parse(&argp, argc, argv, 0, NULL, &options);
	if (npuq_group_open(options.name.text, &options.settings, &group))
		return fail_library();
	return close_group(group, NULL, EXIT_SUCCESS);
}

static int run_remove(int argc, char **argv)
{
	static const struct argp_child children[] = { { &argument_argp }, {} };
	static const struct argp argp = {
		NULL, NULL, "NAME",
		"Remove a group. Its messages and records go with the last of its members.",
		children
	};
	struct argument name = { NAME_IS_MISSING };

	argp_parse(&argp, argc, argv, 0, NULL, &name);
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
