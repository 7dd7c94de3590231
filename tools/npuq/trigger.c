// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* npuq trigger. */
#include "group.h"

struct options {
	const char *group_name;
	uint32_t pid;
	uint32_t member;
	uint32_t error_code;
	bool json;
};

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct options *options = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &options->group_name;
		state->child_inputs[1] = &options->json;
		return 0;
	case ARGP_KEY_ARG:
		if (options->pid)
			return ARGP_ERR_UNKNOWN;
		options->pid = parse_number(state, arg, 1, INT32_MAX);
		return 0;
	case 'm':
		options->member = parse_number(state, arg, 1, UINT32_MAX);
		return 0;
	case 'e':
		options->error_code = parse_number(state, arg, 0, UINT32_MAX);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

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
	static const struct argp_option known[] = {
		{ "member", 'm', "ID", 0, "Choose by member id, as when containers share a pid" },
		{ "error-code", 'e', "N", 0, "The error code for the records; default 0" },
		{},
	};
	const struct argp_child children[] = { { &group_name_argp },
					       { JSON_ARGP("Print JSON") },
					       {} };
	const struct argp argp = {
		known, parse_option, "[PID]",
		"Record the operators that a live process has open, or that any has, without stopping it.",
		children
	};
	struct options options = {};
	struct npuq_status *status;
	struct npuq_group *group;
	int exit_status;

	argp_parse(&argp, argc, argv, 0, NULL, &options);
	if (open_existing_group(options.group_name, &group))
		return EXIT_FAILURE;
	if (npuq_group_status(group, &status))
		return close_group(group, NULL, fail_library());
	exit_status = fire(&options, group, status);
	npuq_status_free(status);
	return close_group(group, NULL, exit_status);
}
