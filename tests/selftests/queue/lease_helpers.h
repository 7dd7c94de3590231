/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef NPUQ_SELFTESTS_LEASE_HELPERS_H
#define NPUQ_SELFTESTS_LEASE_HELPERS_H

#include "queue/group_helpers.h"

struct npuq_mbuf *lease_one(struct npuq_queue *queue);
void send_end(struct npuq_group *group, struct npuq_queue *queue);

/* A child that has leased @count messages from queue "q", and waits to be killed. */
struct child start_holder(unsigned int count, const struct npuq_lease_opts *opts);

/* Kills one such child, and has the group clean up after it. */
void kill_holder(struct npuq_group *group, unsigned int count);

#endif
