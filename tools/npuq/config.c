// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* npuq config, and its commands for a running group. */
#include <errno.h>
#include <sys/stat.h>

#include "config.h"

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
	const char *file = NULL, *group_name = NULL;
	bool json = false;
	const struct npuq_dump_config *config;
	struct npuq_group *group = NULL;
	int status;
	const struct command_option known[] = {
		GROUP_OPTION(&group_name),
		JSON_OPTION(&json, "Print JSON"),
		ARGUMENT(&file, FILE_IS_MISSING),
		{},
	};

	parse_command_line(
		argc, argv, known, "FILE",
		"Have a running group's processes follow an acl.json, instead of their own dump settings.");
	if (npuq_dump_config_load(file, &config))
		return fail_library();
	status = open_existing_group(group_name, &group);
	if (!status && npuq_dump_apply(group, config))
		status = fail("%s: %s", file, npuq_last_error());
	if (!status) {
		warn_of_notes(config);
		warn_of_other_users(group, config->path);
		status = show(group, json);
	}
	npuq_dump_config_free(config);
	return close_group(group, NULL, status);
}

static int run_show(int argc, char **argv)
{
	const char *group_name = NULL;
	bool json = false;
	struct npuq_group *group;
	const struct command_option known[] = {
		GROUP_OPTION(&group_name),
		JSON_OPTION(&json, "Print JSON"),
		{},
	};

	parse_command_line(argc, argv, known, NULL,
			   "Say what dump settings are applied to a group.");
	if (open_existing_group(group_name, &group))
		return EXIT_FAILURE;
	return close_group(group, NULL, show(group, json));
}

static int run_clear(int argc, char **argv)
{
	const char *group_name = NULL;
	struct npuq_group *group;
	const struct command_option known[] = {
		GROUP_OPTION(&group_name),
		{},
	};

	parse_command_line(argc, argv, known, NULL,
			   "Give a group's processes their own dump settings back.");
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
