// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* npuq group. */
#include "group.h"

struct options {
	const char *name;
	struct npuq_group_opts settings;
};

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct options *options = state->input;

	switch (key) {
	case ARGP_KEY_ARG:
		if (options->name)
			return ARGP_ERR_UNKNOWN;
		options->name = arg;
		return 0;
	case ARGP_KEY_NO_ARGS:
		argp_error(state, "name the group");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static error_t parse_create_option(int key, char *arg, struct argp_state *state)
{
	if (key == ARGP_KEY_INIT)
		state->child_inputs[0] = &((struct options *)state->input)->settings;
	return parse_option(key, arg, state);
}

static int run_create(int argc, char **argv)
{
	static const struct argp_child children[] = { { &group_settings_argp }, {} };
	static const struct argp argp = { NULL, parse_create_option, "NAME",
					  "Create a group, and reserve its memory.", children };
	struct options options = { .settings.flags = NPUQ_OPEN_NEW };
	struct npuq_group *group;

	argp_parse(&argp, argc, argv, 0, NULL, &options);
	if (npuq_group_open(options.name, &options.settings, &group))
		return fail_library();
	return close_group(group, NULL, EXIT_SUCCESS);
}

static int run_remove(int argc, char **argv)
{
	static const struct argp argp = {
		NULL, parse_option, "NAME",
		"Remove a group. Its messages and records go with the last of its members."
	};
	struct options options = {};

	argp_parse(&argp, argc, argv, 0, NULL, &options);
	return npuq_group_remove(options.name) ? fail_library() : EXIT_SUCCESS;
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
