// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* npuq group. */
#include <inttypes.h>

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

static int print_groups_json(const struct npuq_group_entry *group)
{
	json_t *groups = json_array();

	for (; group; group = group->next)
		json_array_append_new(groups, json_pack("{ss sI sI so so so ss}", "name",
							group->name, "uid", (json_int_t)group->uid,
							"gid", (json_int_t)group->gid, "mode",
							json_sprintf("%04o", group->mode), "size",
							json_count(group->size), "total_size",
							json_count(group->total_size), "backend",
							group->backend));
	return print_json(json_pack("{so}", "groups", groups));
}

static int print_groups(const struct npuq_group_entry *group)
{
	if (group)
		printf("%10s %10s %4s %13s %13s  %-8s  GROUP\n", "UID", "GID", "MODE", "SIZE",
		       "TOTAL", "BACKEND");
	else
		puts("No groups.");
	for (; group; group = group->next)
		printf("%10u %10u %04o %13" PRIu64 " %13" PRIu64 "  %-8s  %s\n", group->uid,
		       group->gid, group->mode, group->size, group->total_size, group->backend,
		       group->name);
	return EXIT_SUCCESS;
}

static int run_list(int argc, char **argv)
{
	struct npuq_group_entry *list;
	bool json = false;
	int status;
	const struct command_option known[] = {
		JSON_OPTION(&json, "Print JSON"),
		{},
	};

	parse_command_line(
		argc, argv, known, NULL,
		"List the groups that this user may join, with their bytes for data and in total.");
	if (npuq_group_list(&list))
		return fail_library();
	status = json ? print_groups_json(list) : print_groups(list);
	npuq_group_list_free(list);
	return status;
}

int run_group(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "create", "Create a group", run_create },
		{ "list", "List the groups", run_list },
		{ "remove", "Remove a group", run_remove },
		{},
	};

	return run_command(commands, "A group is shared memory for mbufs, queues and records.",
			   argc, argv);
}
