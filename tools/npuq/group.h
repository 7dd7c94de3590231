/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the subcommands that work on a group share. */
#ifndef NPUQ_COMMAND_GROUP_H
#define NPUQ_COMMAND_GROUP_H

#include "command.h"

#define QUEUE_IS_MISSING "name the queue"

/* Each is an argp child, whose input is named beside it. */
extern const struct argp group_name_argp; /* const char *, null for the default */
extern const struct argp group_settings_argp; /* struct npuq_group_opts */
extern const struct argp queue_settings_argp; /* struct npuq_queue_opts */

#define GROUP_OPTION(name) SHARED_OPTIONS(&group_name_argp, (const char **){ name })

/* A queue and its group, both created if they are missing. */
struct queue_options {
	const char *group_name;
	const char *queue_name;
	struct npuq_group_opts group;
	struct npuq_queue_opts queue;
};

/* All three of the above, and QUEUE as the first argument. Its input is a struct queue_options. */
extern const struct argp queue_argp;

/* These print their errors, and return the exit status. */
int open_existing_group(const char *name, struct npuq_group **group);
int open_queue(struct queue_options *options, struct npuq_group **group, struct npuq_queue **queue);

/* Closes both, either of which may be null, and returns @status. */
int close_group(struct npuq_group *group, struct npuq_queue *queue, int status);

/* Until close_group(), SIGINT and SIGTERM end the group's waits with -EINTR or -ECANCELED. */
void cancel_on_signal(struct npuq_group *group);
bool was_signalled(void);

#endif
