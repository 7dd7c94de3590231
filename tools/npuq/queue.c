// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* npuq queue. */
#include <inttypes.h>

#include "group.h"

static int run_create(int argc, char **argv)
{
	struct queue_options options = { .queue.flags = NPUQ_OPEN_NEW };
	struct npuq_group *group;
	struct npuq_queue *queue;
	const struct command_option known[] = {
		QUEUE_OPTIONS(&options),
		ARGUMENT(&options.queue_name, QUEUE_IS_MISSING),
		{},
	};

	parse_command_line(argc, argv, known, "NAME",
			   "Create a queue, and its group if that is missing.");
	if (open_queue(&options, &group, &queue))
		return EXIT_FAILURE;
	return close_group(group, queue, EXIT_SUCCESS);
}

static int run_remove(int argc, char **argv)
{
	const char *name = NULL, *group_name = NULL;
	struct npuq_group *group;
	const struct command_option known[] = {
		GROUP_OPTION(&group_name),
		ARGUMENT(&name, QUEUE_IS_MISSING),
		{},
	};

	parse_command_line(argc, argv, known, "NAME",
			   "Remove a queue that nobody has open, and free its messages.");
	if (open_existing_group(group_name, &group))
		return EXIT_FAILURE;
	return close_group(group, NULL,
			   npuq_queue_remove(group, name) ? fail_library() : EXIT_SUCCESS);
}

static int run_retry(int argc, char **argv)
{
	const char *name = NULL, *group_name = NULL;
	uint64_t count = UINT64_MAX, moved;
	int64_t timeout_ns = NPUQ_FOREVER;
	struct npuq_group *group;
	const struct command_option known[] = {
		GROUP_OPTION(&group_name),
		NUMBER_OPTION(&count, 1, UINT64_MAX, "count", 'n', "N", "Only the oldest N"),
		TIME_OPTION(&timeout_ns, "timeout", 't',
			    "The longest wait for room; default for ever"),
		ARGUMENT(&name, QUEUE_IS_MISSING),
		{},
	};
	int status;

	parse_command_line(argc, argv, known, "NAME",
			   "Send the messages in NAME" NPUQ_FAILED_SUFFIX
			   " back to the queue NAME.");
	if (open_existing_group(group_name, &group))
		return EXIT_FAILURE;
	cancel_on_signal(group);
	status = npuq_queue_retry(group, name, count, timeout_ns, &moved) ? fail_library() :
									    EXIT_SUCCESS;
	printf("%" PRIu64 " message%s sent back\n", moved, moved == 1 ? "" : "s");
	return close_group(group, NULL, status);
}

int run_queue(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "create", "Create a queue", run_create },
		{ "remove", "Remove a queue", run_remove },
		{ "retry", "Send failed messages back to their queue", run_retry },
		{},
	};

	return run_command(commands, "A queue is one FIFO of messages in a group.", argc, argv);
}
