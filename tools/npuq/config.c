// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* npuq config, and its commands for a running group. */
#include <errno.h>
#include <sys/stat.h>

#include "config.h"

struct options {
	const char *group_name;
	bool json;
	struct argument file;
};

static error_t parse_show_option(int key, char *arg, struct argp_state *state)
{
	struct options *options = state->input;

	if (key != ARGP_KEY_INIT)
		return ARGP_ERR_UNKNOWN;
	state->child_inputs[0] = &options->group_name;
	state->child_inputs[1] = &options->json;
	return 0;
}

static error_t parse_apply_option(int key, char *arg, struct argp_state *state)
{
	if (key == ARGP_KEY_INIT)
		state->child_inputs[2] = &((struct options *)state->input)->file;
	return parse_show_option(key, arg, state);
}

static int show(struct npuq_group *group, bool json)
{
	const struct npuq_dump_config *config;
	int ret = npuq_dump_get_applied(group, &config), status = EXIT_SUCCESS;

	if (ret == -ENOENT && json)
		return print_json(json_pack("{sn}", "kind"));
	if (ret == -ENOENT) {
		puts("Nothing is applied; each process follows its own settings.");
		return EXIT_SUCCESS;
	}
	if (ret)
		return fail_library();
	if (json)
		status = print_json(config_json(config));
	else
		print_config(config);
	npuq_dump_config_free(config);
	return status;
}

/* Their failure would show only in their own logs. */
static void warn_of_other_users(struct npuq_group *group, const char *path)
{
	const mode_t others_write = S_IWGRP | S_IWOTH;
	struct npuq_status *status;
	struct stat folder;

	if (!path || stat(path, &folder) || npuq_group_status(group, &status))
		return;
	if (status->mode & others_write && !(folder.st_mode & others_write))
		fail("warning: the group is open to other users, who cannot write in %s", path);
	npuq_status_free(status);
}

static int run_apply(int argc, char **argv)
{
	const struct argp_child children[] = {
		{ &group_name_argp }, { JSON_ARGP("Print JSON") }, { &argument_argp }, {}
	};
	const struct argp argp = {
		NULL, parse_apply_option, "FILE",
		"Have a running group's processes follow an acl.json, instead of their own dump settings.",
		children
	};
	struct options options = { .file.if_missing = FILE_IS_MISSING };
	const struct npuq_dump_config *config;
	struct npuq_group *group = NULL;
	int status;

	argp_parse(&argp, argc, argv, 0, NULL, &options);
	if (npuq_dump_config_load(options.file.text, &config))
		return fail_library();
	status = open_existing_group(options.group_name, &group);
	if (!status && npuq_dump_apply(group, config))
		status = fail("%s: %s", options.file.text, npuq_last_error());
	if (!status) {
		warn_of_notes(config);
		warn_of_other_users(group, config->path);
		status = show(group, options.json);
	}
	npuq_dump_config_free(config);
	return close_group(group, NULL, status);
}

static int run_show(int argc, char **argv)
{
	const struct argp_child children[] = { { &group_name_argp },
					       { JSON_ARGP("Print JSON") },
					       {} };
	const struct argp argp = { NULL, parse_show_option, NULL,
				   "Say what dump settings are applied to a group.", children };
	struct options options = {};
	struct npuq_group *group;

	argp_parse(&argp, argc, argv, 0, NULL, &options);
	if (open_existing_group(options.group_name, &group))
		return EXIT_FAILURE;
	return close_group(group, NULL, show(group, options.json));
}

static int run_clear(int argc, char **argv)
{
	static const struct argp_child children[] = { { &group_name_argp }, {} };
	static const struct argp argp = { NULL, NULL, NULL,
					  "Give a group's processes their own dump settings back.",
					  children };
	const char *group_name = NULL;
	struct npuq_group *group;

	argp_parse(&argp, argc, argv, 0, NULL, &group_name);
	if (open_existing_group(group_name, &group))
		return EXIT_FAILURE;
	return close_group(group, NULL,
			   npuq_dump_apply(group, NULL) ? fail_library() : EXIT_SUCCESS);
}

int run_config(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "check", "Say what an acl.json would do", run_config_check },
		{ "apply", "Have a running group follow an acl.json", run_apply },
		{ "show", "Say what is applied to a group", run_show },
		{ "clear", "Take back what was applied", run_clear },
		{},
	};

	return run_command(commands, "Dump settings, in CANN's acl.json.", argc, argv);
}
