// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "queue/lease_helpers.h"

struct npuq_mbuf *lease_one(struct npuq_queue *queue)
{
	struct npuq_mbuf *leased;

	must(npuq_lease(queue, PATIENCE, &leased));
	return leased;
}

void send_end(struct npuq_group *group, struct npuq_queue *queue)
{
	struct npuq_mbuf *end = new_mbuf(group, 0);

	must(npuq_flow_set(end, &(struct npuq_flow){ .flags = NPUQ_FLOW_EOS, .null_data = true }));
	must(npuq_enqueue(queue, end, PATIENCE));
}

struct child start_holder(unsigned int count, const struct npuq_lease_opts *opts)
{
	struct child child = fork_child();
	struct npuq_group *group;
	struct npuq_queue *queue;

	if (child.pid) {
		hear(child);
		return child;
	}
	group = join_group();
	queue = open_queue(group, "q");
	must(npuq_lease_configure(queue, opts));
	while (count--)
		lease_one(queue);
	tell(child, 0);
	tell_and_stay(child, npuq_group_member(group));
}

void kill_holder(struct npuq_group *group, unsigned int count)
{
	kill_child(start_holder(count, NULL));
	status_of(group);
}
