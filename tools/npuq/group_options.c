// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "group.h"

/* Whoever removed a group gets this long to create the next, with a size and mode of their own. */
#define CREATION_DELAY_NS 1000000000
#define SHORTEST_NAP_US 20000
#define LONGEST_NAP_US 500000

static struct npuq_group *_Atomic cancellable;
static volatile sig_atomic_t signalled;

void store_mode(struct argp_state *state, const char *text, const struct command_option *option)
{
	char *end;
	unsigned long mode = strtoul(text, &end, 8);

	if (*end || mode & ~0666UL || (mode & 0600) != 0600)
		argp_error(state, "'%s' is not a mode such as 600, 660 or 666", text);
	*(uint32_t *)option->to = mode;
}

int open_existing_group(const char *name, struct npuq_group **group)
{
	struct npuq_group_opts opts = { sizeof(opts), NPUQ_OPEN_EXISTING | NPUQ_OPEN_OBSERVER };

	return npuq_group_open(name, &opts, group) ? fail_library() : EXIT_SUCCESS;
}

int await_group(const char *name, const struct npuq_group_opts *opts, struct npuq_group **group)
{
	struct npuq_group_opts existing = { sizeof(existing),
					    NPUQ_OPEN_EXISTING | (opts ? 0 : NPUQ_OPEN_OBSERVER) };
	int64_t start = monotonic_ns();

	*group = NULL;
	while (!signalled) {
		bool is_late = monotonic_ns() - start >= CREATION_DELAY_NS;
		int ret = npuq_group_open(name, opts && is_late ? opts : &existing, group);

		if (!ret)
			break;
		if (ret != -ENOENT || (opts && is_late))
			return fail_library();
		usleep(is_late ? LONGEST_NAP_US : SHORTEST_NAP_US);
	}
	return EXIT_SUCCESS;
}

int follow_group(const char *name, const struct npuq_group_opts *opts, struct npuq_group **group)
{
	fail("%s",
	     opts ? "the group was removed; moving to a new one of its name" : AWAITING_GROUP);
	close_group(*group, NULL, EXIT_SUCCESS);
	return await_group(name, opts, group);
}

int open_queue(struct queue_options *options, struct npuq_group **group, struct npuq_queue **queue)
{
	options->group.struct_size = sizeof(options->group);
	options->queue.struct_size = sizeof(options->queue);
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
	if (signalled) {
		cancel(0);
		return;
	}
	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
}

bool was_signalled(void)
{
	return signalled;
}
