// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* npuq queue. */
#include "group.h"

static int run_create(int argc, char **argv)
{
	static const struct argp_child children[] = { { &queue_argp }, {} };
	static const struct argp argp = { NULL, NULL, "NAME",
					  "Create a queue, and its group if that is missing.",
					  children };
	struct queue_options options = { .queue.flags = NPUQ_OPEN_NEW };
	struct npuq_group *group;
	struct npuq_queue *queue;

	argp_parse(&argp, argc, argv, 0, NULL, &options);
	if (open_queue(&options, &group, &queue))
		return EXIT_FAILURE;
	return close_group(group, queue, EXIT_SUCCESS);
}

static error_t parse_remove_option(int key, char *arg, struct argp_state *state)
{
	if (key != ARGP_KEY_INIT)
		return queue_argp.parser(key, arg, state);
	state->child_inputs[0] = &((struct queue_options *)state->input)->group_name;
	return 0;
}

static int run_remove(int argc, char **argv)
{
	static const struct argp_child children[] = { { &group_name_argp }, {} };
	static const struct argp argp = {
		NULL, parse_remove_option, "NAME",
		"Remove a queue that nobody has open, and free its messages.", children
	};
	struct queue_options options = {};
	struct npuq_group *group;

	argp_parse(&argp, argc, argv, 0, NULL, &options);
	if (open_existing_group(options.group_name, &group))
		return EXIT_FAILURE;
	return close_group(group, NULL,
			   npuq_queue_remove(group, options.queue_name) ? fail_library() :
									  EXIT_SUCCESS);
}

int run_queue(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "create", "Create a queue", run_create },
		{ "remove", "Remove a queue", run_remove },
		{},
	};

	return run_command(commands, "A queue is one FIFO of messages in a group.", argc, argv);
}
