// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* npuq trigger. */
#include "group.h"

struct options {
	const char *group_name;
	uint64_t pid, member, error_code;
	bool json;
};

static bool is_chosen(const struct options *options, const struct npuq_member_status *member)
{
	if (!options->pid && !options->member)
		return member->alive && member->open_ops;
	return member->alive && (!options->pid || member->pid == options->pid) &&
	       (!options->member || member->id == options->member);
}

static int fire(const struct options *options, struct npuq_group *group,
		const struct npuq_status *status)
{
	int records = 0;

	for (const struct npuq_member_status *member = status->members; member;
	     member = member->next) {
		int ret = 0;

		if (member->id != npuq_group_member(group) && is_chosen(options, member))
			ret = npuq_trigger_member(group, member->id, options->error_code);
		if (ret < 0)
			return fail_library();
		records += ret;
	}
	if (!records)
		return fail("no member of group '%s' %s; see 'npuq status'", status->name,
			    options->pid || options->member ? "is that process" :
							      "has an operator open");
	if (options->json)
		return print_json(json_pack("{si}", "records", records));
	printf("%d %s waiting for 'npuq collect'\n", records,
	       records == 1 ? "record is" : "records are");
	return EXIT_SUCCESS;
}

int run_trigger(int argc, char **argv)
{
	struct options options = {};
	struct npuq_status *status;
	struct npuq_group *group;
	int exit_status;
	const struct command_option known[] = {
		NUMBER_OPTION(&options.member, 1, UINT32_MAX, "member", 'm', "ID",
			      "Choose by member id, as when containers share a pid"),
		NUMBER_OPTION(&options.error_code, 0, UINT32_MAX, "error-code", 'e', "N",
			      "The error code for the records; default 0"),
		{ .parse = store_u64, .to = &options.pid, .min = 1, .max = INT32_MAX },
		GROUP_OPTION(&options.group_name),
		JSON_OPTION(&options.json, "Print JSON"),
		{},
	};

	parse_command_line(
		argc, argv, known, "[PID]",
		"Record the operators that a live process has open, or that any has, without stopping it.");
	if (open_existing_group(options.group_name, &group))
		return EXIT_FAILURE;
	if (npuq_group_status(group, &status))
		return close_group(group, NULL, fail_library());
	exit_status = fire(&options, group, status);
	npuq_status_free(status);
	return close_group(group, NULL, exit_status);
}
