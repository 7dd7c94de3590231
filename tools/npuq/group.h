/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the subcommands that work on a group share. */
#ifndef NPUQ_COMMAND_GROUP_H
#define NPUQ_COMMAND_GROUP_H

#include "command.h"

#define QUEUE_IS_MISSING "name the queue"
#define AWAITING_GROUP "the group was removed; waiting for a new one of its name"

/* @name stays null for the default. */
#define GROUP_OPTION(name)                       \
	TEXT_OPTION(name, "group", 'g', "GROUP", \
		    "The group; default $NPUQ_GROUP, or else 'default'")

void store_mode(struct argp_state *state, const char *text, const struct command_option *option);

/* The rows for a struct npuq_group_opts. */
#define GROUP_SETTINGS(opts)                                                    \
	NUMBER_OPTION(&(opts)->size, 1, UINT64_MAX, "size", 0, "BYTES",         \
		      "A new group's room for data; default 256M"),             \
		PARSED_OPTION(store_mode, &(opts)->mode, "mode", 0, "OCTAL",    \
			      "Who may join a new group; default 600"),         \
		NUMBER32_OPTION(&(opts)->max_mbufs, 1, UINT32_MAX, "max-mbufs", \
				"A new group's mbufs; default one per 4K")

/* A queue and its group, both created if they are missing. */
struct queue_options {
	const char *group_name;
	const char *queue_name;
	struct npuq_group_opts group;
	struct npuq_queue_opts queue;
};

/* The rows for a struct queue_options, but for the queue's name. */
#define QUEUE_OPTIONS(options)                                                                \
	GROUP_OPTION(&(options)->group_name), GROUP_SETTINGS(&(options)->group),              \
		NUMBER32_OPTION(&(options)->queue.depth, 1, NPUQ_MAX_DEPTH, "depth",          \
				"How many messages the queue holds; default 256"),            \
		BIT_OPTION(&(options)->queue.policy, NPUQ_QUEUE_OVERWRITE, "overwrite",       \
			   "When it is full, drop the oldest message"),                       \
		PARSED_OPTION(store_time, &(options)->queue.max_age_ns, "max-age", 0, "TIME", \
			      "Drop messages this old, except the newest"),                   \
		BIT_OPTION(&(options)->queue.policy, NPUQ_QUEUE_CUSTOM_IDS, "custom-ids",     \
			   "Accept transaction ids that programs chose")

/* These print their errors, and return the exit status. */
int open_existing_group(const char *name, struct npuq_group **group);
int open_queue(struct queue_options *options, struct npuq_group **group, struct npuq_queue **queue);

/*
 * For the successor of a removed group. It creates one with @opts unless another does so soon, or
 * with null @opts waits for one. A signal leaves *@group null, which is no failure.
 */
int await_group(const char *name, const struct npuq_group_opts *opts, struct npuq_group **group);
/* Says that *@group was removed, closes it, and does the above. */
int follow_group(const char *name, const struct npuq_group_opts *opts, struct npuq_group **group);

/* Closes both, either of which may be null, and returns @status. */
int close_group(struct npuq_group *group, struct npuq_queue *queue, int status);

/* Until close_group(), SIGINT and SIGTERM end the waits of @group, which may be null. */
void cancel_on_signal(struct npuq_group *group);
bool was_signalled(void);

#endif
