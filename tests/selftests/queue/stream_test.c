// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* An end of stream reaches every consumer, once and in its turn. */
#include <kselftest_harness.h>

#include "queue/lease_helpers.h"

#define CONSUMERS 4

GROUP_FIXTURE(stream, MIB)

static bool receives_end(struct npuq_queue *queue)
{
	struct npuq_mbuf *mbuf;
	struct npuq_flow flow;

	if (npuq_dequeue(queue, 0, &mbuf))
		return false;
	must(npuq_flow_get(mbuf, &flow));
	npuq_mbuf_free(mbuf);
	return flow.flags & NPUQ_FLOW_EOS;
}

static uint64_t count_until_end(struct npuq_queue *queue, bool leases)
{
	for (uint64_t count = 0;; count++) {
		struct npuq_mbuf *mbuf;
		int ret = leases ? npuq_lease(queue, PATIENCE, &mbuf) :
				   npuq_dequeue(queue, PATIENCE, &mbuf);

		if (ret == -ESHUTDOWN || (!ret && !npuq_mbuf_length(mbuf)))
			return count;
		must(ret);
		if (leases)
			must(npuq_lease_finish(queue, mbuf, NULL, NULL, 0));
		else
			npuq_mbuf_free(mbuf);
	}
}

TEST_F(stream, ends_consumers_and_workers_in_other_processes)
{
	struct npuq_queue *queue = open_queue(self->group, "q");
	struct child children[CONSUMERS];

	for (int i = 0; i < CONSUMERS; i++) {
		children[i] = fork_child();
		if (children[i].pid)
			continue;
		queue = open_queue(join_group(), "q");
		for (;;) {
			tell(children[i], 0);
			tell(children[i], count_until_end(queue, i % 2));
		}
	}
	for (uint64_t length = 0; length < 2000; length = 3 * length + 1) {
		uint64_t total = 0;

		for (int i = 0; i < CONSUMERS; i++)
			hear(children[i]);
		for (uint64_t number = 0; number < length; number++)
			send_number(self->group, queue, number);
		send_end(self->group, queue);
		for (int i = 0; i < CONSUMERS; i++)
			total += hear(children[i]);
		ASSERT_EQ(length, total);
	}
}

TEST_F(stream, each_handle_gets_each_end_before_later_messages)
{
	struct npuq_queue *sender = open_queue(self->group, "q");
	struct npuq_queue *fast = open_queue(self->group, "q"),
			  *slow = open_queue(self->group, "q");

	send_end(self->group, sender);
	send_end(self->group, sender);
	send_number(self->group, sender, 1);
	send_number(self->group, sender, 2);
	EXPECT_TRUE(receives_end(fast));
	EXPECT_TRUE(receives_end(fast));
	EXPECT_EQ(1, receive_number(fast));
	EXPECT_TRUE(receives_end(slow));
	EXPECT_TRUE(receives_end(slow));
	EXPECT_EQ(2, receive_number(slow));
	EXPECT_FALSE(receives_end(fast) || receives_end(slow) || receives_end(sender));
	EXPECT_FALSE(receives_end(open_queue(self->group, "q")));
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(stream, wakes_a_descriptor_and_arrives_in_a_full_group)
{
	struct npuq_queue *taker = open_queue(self->group, "q");
	struct npuq_queue *polls = open_queue(self->group, "q"),
			  *late = open_queue(self->group, "q");
	int fd = npuq_queue_readable_fd(polls);

	EXPECT_FALSE(receives_end(polls));
	send_end(self->group, open_queue(self->group, "q"));
	ASSERT_TRUE(receives_end(taker));
	new_mbuf(self->group, MIB);
	EXPECT_TRUE(polls_readable(fd, PATIENCE_MS));
	EXPECT_TRUE(receives_end(polls));
	EXPECT_FALSE(receives_end(polls));
	EXPECT_FALSE(polls_readable(fd, 0));
	EXPECT_TRUE(polls_readable(npuq_queue_readable_fd(late), PATIENCE_MS));
}

TEST_F(stream, a_last_message_with_data_is_work_for_one_and_an_end_for_all)
{
	struct npuq_queue *first = open_queue(self->group, "q"),
			  *second = open_queue(self->group, "q");
	struct npuq_mbuf *mbuf = numbered_mbuf(self->group, 9);

	must(npuq_flow_set(mbuf, &(struct npuq_flow){ .flags = NPUQ_FLOW_EOS }));
	must(npuq_enqueue(open_queue(self->group, "q"), mbuf, 0));
	EXPECT_EQ(1, count_until_end(first, true));
	EXPECT_EQ(0, count_until_end(second, true));
	EXPECT_EQ(-EAGAIN, npuq_lease(first, 0, &mbuf));
}

TEST_F(stream, a_worker_stays_until_the_others_have_finished)
{
	struct npuq_queue *queue = open_queue(self->group, "q", .use = NPUQ_CONSUMER);
	struct npuq_mbuf *mbuf;
	struct child holder;

	send_number(self->group, queue, 1);
	send_end(self->group, queue);
	holder = start_holder(1, NULL);
	EXPECT_EQ(-ETIMEDOUT, npuq_lease(queue, 10 * MS, &mbuf));
	kill_child(holder);
	EXPECT_EQ(1, count_until_end(queue, true));
	EXPECT_TRUE(is_empty(self->group));
}

TEST_HARNESS_MAIN

TEST_F(stream, waits_for_a_worker_in_the_same_process)
{
	struct npuq_queue *slow = open_queue(self->group, "q"),
			  *fast = open_queue(self->group, "q");
	struct npuq_mbuf *leased, *none;

	send_number(self->group, slow, 1);
	send_end(self->group, slow);
	leased = lease_one(slow);
	EXPECT_EQ(-EAGAIN, npuq_lease(fast, 0, &none));
	must(npuq_lease_finish(slow, leased, NULL, NULL, 0));
	EXPECT_EQ(-ESHUTDOWN, npuq_lease(fast, 0, &none));
}

TEST_F(stream, is_passed_on_once_when_there_is_room)
{
	struct npuq_queue *one = open_queue(self->group, "q"),
			  *other = open_queue(self->group, "q");
	struct npuq_queue *output = open_queue(self->group, "out", .depth = 1);
	struct npuq_mbuf *none;

	must(npuq_lease_track_ends(one));
	must(npuq_lease_track_ends(other));
	send_number(self->group, output, 1);
	send_end(self->group, one);
	ASSERT_EQ(-ESHUTDOWN, npuq_lease(one, 0, &none));
	ASSERT_EQ(-ESHUTDOWN, npuq_lease(other, 0, &none));
	EXPECT_EQ(-ETIMEDOUT, npuq_lease_pass_end(one, output, MS));
	EXPECT_EQ(1, receive_number(output));
	EXPECT_EQ(0, npuq_lease_pass_end(other, output, 0));
	EXPECT_EQ(0, npuq_lease_pass_end(one, output, 0));
	EXPECT_TRUE(receives_end(output));
	EXPECT_TRUE(is_empty(self->group));
}
