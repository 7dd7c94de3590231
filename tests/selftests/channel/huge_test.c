// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded
/* A body whose length needs more than 32 bits. */
#include <kselftest_harness.h>

#include "channel/channel_helpers.h"

#define BODY_SIZE (((size_t)4 << 30) + 4099)
#define STRIDE (3 * MIB + 1)

static bool has_memory_for(size_t size)
{
	const char *available = strstr(text_of_file("/proc/meminfo"), "MemAvailable:");
	const char *limit = text_of_file("/sys/fs/cgroup/memory.max");
	size_t allowed = strtoull(limit, NULL, 10) ?: SIZE_MAX;

	return available && strtoull(strchr(available, ' '), NULL, 10) * KIB >= size &&
	       allowed >= size;
}

static bool make_host(struct host *host)
{
	return !npuq_group_open(unique_group_name(),
				OPTS(npuq_group_opts, .size = BODY_SIZE + MIB, .max_mbufs = 1024),
				&host->group);
}

FIXTURE(huge)
{
	struct host from, to;
};

FIXTURE_SETUP(huge)
{
	enter_own_network();
}

FIXTURE_TEARDOWN(huge)
{
	close_end(&self->from);
	close_end(&self->to);
	end_test();
	npuq_group_close(self->from.group);
	npuq_group_close(self->to.group);
}

TEST_F_TIMEOUT(huge, a_body_over_4_gib_arrives_whole, 200)
{
	struct npuq_mbuf *mbuf;
	uint8_t *data;

	if (!has_memory_for(3 * BODY_SIZE) || !make_host(&self->from) || !make_host(&self->to))
		SKIP(return, "it takes 12 GiB of free memory");
	/* Without a depth, the body alone would be more than a queue's share. */
	open_queue(self->from.group, "q", .depth = 2);
	open_queue(self->to.group, "q", .depth = 2);
	open_end(&self->to, endpoint_opts(PLAIN), NPUQ_RECEIVER, LOOPBACK, NULL);
	open_end(&self->from, endpoint_opts(PLAIN), NPUQ_SENDER, npuq_channel_url(self->to.channel),
		 NULL);
	mbuf = new_mbuf(self->from.group, BODY_SIZE);
	data = npuq_mbuf_data(mbuf);
	for (size_t at = 0; at < BODY_SIZE - KIB; at += STRIDE)
		fill_pattern(data + at, 64, at);
	fill_pattern(data + BODY_SIZE - 64, 64, 1);
	must(npuq_channel_send(self->from.channel, mbuf, 0));
	must(npuq_channel_send(self->from.channel, numbered_mbuf(self->from.group, 2), 0));
	while (channel_stats(self->from.channel).queued)
		must(run_both(&self->from, &self->to));

	must(npuq_channel_receive(self->to.channel, 0, &mbuf));
	ASSERT_EQ(BODY_SIZE, npuq_mbuf_length(mbuf));
	data = npuq_mbuf_data(mbuf);
	for (size_t at = 0; at < BODY_SIZE - KIB; at += STRIDE)
		ASSERT_TRUE(has_pattern(data + at, 64, at));
	EXPECT_TRUE(has_pattern(data + BODY_SIZE - 64, 64, 1));
	must(npuq_channel_receive(self->to.channel, 0, &mbuf));
	EXPECT_EQ(2, number_in(mbuf));
}

TEST_HARNESS_MAIN
