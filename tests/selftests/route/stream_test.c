// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* Ends of streams through hashes and merges. */
#include <kselftest_harness.h>

#include "queue/lease_helpers.h"
#include "route/route_helpers.h"

#define WORKERS 3

FIXTURE(stream)
{
	struct npuq_group *group;
	struct npuq_router *router;
	struct npuq_queue *frames;
	struct npuq_queue *out;
};

FIXTURE_SETUP(stream)
{
	self->group = create_group(4 * MIB);
	must(npuq_route_bind(self->group, ROUTE("frames", "w0 w1 w2", .flags = NPUQ_ROUTE_HASH)));
	must(npuq_route_bind(self->group, ROUTE("r0 r1 r2", "out", .flags = NPUQ_ROUTE_MERGE,
						.gap_timeout_ns = NPUQ_FOREVER)));
	must(npuq_router_open(self->group, NULL, &self->router));
	self->frames = open_queue(self->group, "frames");
	self->out = open_queue(self->group, "out");
}

FIXTURE_TEARDOWN(stream)
{
	npuq_router_close(self->router);
	end_test();
}

/* Passes on all but message @lost, and sends an end of its own. False unless its stream ended. */
static bool work(struct npuq_group *group, int worker, uint64_t lost)
{
	struct npuq_queue *from = open_queue(group, textf("w%d", worker));
	struct npuq_queue *to = open_queue(group, textf("r%d", worker));
	struct npuq_mbuf *leased;
	int ret;

	while (!(ret = npuq_lease(from, 0, &leased))) {
		uint64_t number = number_in(leased);

		must(npuq_lease_finish(
			from, leased, number == lost ? NULL : numbered_mbuf(group, number), to, 0));
	}
	send_end(group, to);
	return ret == -ESHUTDOWN;
}

/* As in "1 2 end". */
static const char *drain(struct npuq_queue *queue)
{
	const char *seen = "";
	struct npuq_mbuf *mbuf;

	while (!npuq_dequeue(queue, 0, &mbuf)) {
		if (npuq_mbuf_length(mbuf))
			seen = textf("%s %lu", seen, number_in(mbuf));
		if (npuq_mbuf_head(mbuf)->flow_flags & NPUQ_FLOW_EOS)
			seen = textf("%s end", seen);
		npuq_mbuf_free(mbuf);
	}
	return seen + !!*seen;
}

TEST_F(stream, a_hash_ends_every_worker_and_a_merge_ends_once_after_them)
{
	for (uint64_t first = 1; first < 10; first += 4) {
		for (uint64_t number = first; number < first + 4; number++)
			send_number(self->group, self->frames, number);
		send_end(self->group, self->frames);
		for (int i = 0; i < WORKERS; i++) {
			pump(self->router);
			EXPECT_TRUE(work(self->group, (i + (int)first) % WORKERS, 0));
		}
		pump(self->router);
		EXPECT_STREQ(textf("%lu %lu %lu %lu end", first, first + 1, first + 2, first + 3),
			     drain(self->out));
	}
	EXPECT_EQ(0, route_status(self->group, "r0").gaps + route_status(self->group, "r0").late);
}

TEST_F(stream, a_merge_does_not_wait_for_a_source_that_has_ended)
{
	for (uint64_t number = 1; number <= 3; number++)
		send_number(self->group, self->frames, number);
	send_end(self->group, self->frames);
	for (int i = 0; i < WORKERS; i++) {
		pump(self->router);
		EXPECT_TRUE(work(self->group, i, 2));
	}
	pump(self->router);
	EXPECT_STREQ("1 3 end", drain(self->out));
}

TEST_F(stream, the_data_of_a_last_message_goes_to_one_worker)
{
	struct npuq_mbuf *last = numbered_mbuf(self->group, 7);

	must(npuq_flow_set(last, &(struct npuq_flow){ .flags = NPUQ_FLOW_EOS }));
	must(npuq_enqueue(self->frames, last, 0));
	pump(self->router);
	must(npuq_dequeue(open_queue(self->group, "w1"), 0, &last));
	must(npuq_enqueue(open_queue(self->group, "r1"), last, 0));
	pump(self->router);
	EXPECT_STREQ("7", drain(self->out));
	EXPECT_TRUE(work(self->group, 0, 0) && work(self->group, 2, 0));
	pump(self->router);
	EXPECT_STREQ("end", drain(self->out));
}

TEST_HARNESS_MAIN
