// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <signal.h>

#include "group.h"

enum {
	OPTION_SIZE = 0x200,
	OPTION_MODE,
	OPTION_MAX_MBUFS,
	OPTION_DEPTH,
	OPTION_OVERWRITE,
	OPTION_MAX_AGE,
	OPTION_CUSTOM_IDS,
};

static struct npuq_group *_Atomic cancellable;
static volatile sig_atomic_t signalled;

static error_t parse_group_name(int key, char *arg, struct argp_state *state)
{
	if (key != 'g')
		return ARGP_ERR_UNKNOWN;
	*(const char **)state->input = arg;
	return 0;
}

const struct argp group_name_argp = {
	(const struct argp_option[]){
		{ "group", 'g', "GROUP", 0, "The group; default $NPUQ_GROUP, or else 'default'" },
		{},
	},
	parse_group_name,
};

static error_t parse_group_setting(int key, char *arg, struct argp_state *state)
{
	struct npuq_group_opts *opts = state->input;
	unsigned long mode;
	char *end;

	switch (key) {
	case ARGP_KEY_INIT:
		opts->struct_size = sizeof(*opts);
		return 0;
	case OPTION_SIZE:
		opts->size = parse_number(state, arg, 1, UINT64_MAX);
		return 0;
	case OPTION_MAX_MBUFS:
		opts->max_mbufs = parse_number(state, arg, 1, UINT32_MAX);
		return 0;
	case OPTION_MODE:
		mode = strtoul(arg, &end, 8);
		if (*end || mode & ~0666UL || (mode & 0600) != 0600)
			argp_error(state, "'%s' is not a mode such as 600, 660 or 666", arg);
		opts->mode = mode;
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

const struct argp group_settings_argp = {
	(const struct argp_option[]){
		{ "size", OPTION_SIZE, "BYTES", 0, "A new group's room for data; default 256M" },
		{ "mode", OPTION_MODE, "OCTAL", 0, "Who may join a new group; default 600" },
		{ "max-mbufs", OPTION_MAX_MBUFS, "N", 0,
		  "A new group's mbufs; default one per 4K" },
		{},
	},
	parse_group_setting,
};

static error_t parse_queue_setting(int key, char *arg, struct argp_state *state)
{
	struct npuq_queue_opts *opts = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		opts->struct_size = sizeof(*opts);
		return 0;
	case OPTION_DEPTH:
		opts->depth = parse_number(state, arg, 1, NPUQ_MAX_DEPTH);
		return 0;
	case OPTION_OVERWRITE:
		opts->policy |= NPUQ_QUEUE_OVERWRITE;
		return 0;
	case OPTION_CUSTOM_IDS:
		opts->policy |= NPUQ_QUEUE_CUSTOM_IDS;
		return 0;
	case OPTION_MAX_AGE:
		opts->max_age_ns = parse_duration(state, arg);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

const struct argp queue_settings_argp = {
	(const struct argp_option[]){
		{ "depth", OPTION_DEPTH, "N", 0, "How many messages the queue holds; default 256" },
		{ "overwrite", OPTION_OVERWRITE, NULL, 0,
		  "When it is full, drop the oldest message" },
		{ "max-age", OPTION_MAX_AGE, "TIME", 0,
		  "Drop messages this old, except the newest" },
		{ "custom-ids", OPTION_CUSTOM_IDS, NULL, 0,
		  "Accept transaction ids that programs chose" },
		{},
	},
	parse_queue_setting,
};

static error_t parse_queue(int key, char *arg, struct argp_state *state)
{
	struct queue_options *options = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &options->group_name;
		state->child_inputs[1] = &options->group;
		state->child_inputs[2] = &options->queue;
		return 0;
	case ARGP_KEY_ARG:
		if (options->queue_name)
			return ARGP_ERR_UNKNOWN;
		options->queue_name = arg;
		return 0;
	case ARGP_KEY_END:
		if (!options->queue_name)
			argp_error(state, QUEUE_IS_MISSING);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

const struct argp queue_argp = {
	.parser = parse_queue,
	.children = (const struct argp_child[]){ { &group_name_argp },
						 { &group_settings_argp },
						 { &queue_settings_argp },
						 {} },
};

int open_existing_group(const char *name, struct npuq_group **group)
{
	struct npuq_group_opts opts = { sizeof(opts), NPUQ_OPEN_EXISTING };

	return npuq_group_open(name, &opts, group) ? fail_library() : EXIT_SUCCESS;
}

int open_queue(struct queue_options *options, struct npuq_group **group, struct npuq_queue **queue)
{
	if (npuq_group_open(options->group_name, &options->group, group))
		return fail_library();
	if (npuq_queue_open(*group, options->queue_name, &options->queue, queue))
		return close_group(*group, NULL, fail_library());
	return EXIT_SUCCESS;
}

int close_group(struct npuq_group *group, struct npuq_queue *queue, int status)
{
	cancellable = NULL;
	npuq_queue_close(queue);
	npuq_group_close(group);
	return status;
}

static void cancel(int signal)
{
	struct npuq_group *group = cancellable;

	signalled = true;
	if (group)
		npuq_group_cancel(group);
}

void cancel_on_signal(struct npuq_group *group)
{
	/* A second signal ends the process, in case it is stuck outside the group. */
	struct sigaction action = { .sa_handler = cancel, .sa_flags = SA_RESTART | SA_RESETHAND };

	cancellable = group;
	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
}

bool was_signalled(void)
{
	return signalled;
}
