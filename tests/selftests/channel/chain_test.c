// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* Chains that need most of the receiver's group: each arrives or is refused, and none is held. */
#include <kselftest_harness.h>

#include "channel/channel_helpers.h"

PAIR_FIXTURE(chains, new_host(4 * MIB), new_host(MIB));

static void link_up(pair *self)
{
	open_end(&self->to, endpoint_opts(PLAIN), NPUQ_RECEIVER, LOOPBACK, NULL);
	open_end(&self->from, endpoint_opts(PLAIN), NPUQ_SENDER, npuq_channel_url(self->to.channel),
		 NULL);
	until(SENDER.state == NPUQ_LINK_CONNECTED);
}

/* @sizes end with 0. */
static struct npuq_mbuf *chain_of(pair *self, const size_t *sizes)
{
	struct npuq_mbuf *chain = patterned_mbuf(self->from.group, sizes[0], 0);

	for (uint32_t i = 1; sizes[i]; i++) {
		struct npuq_mbuf *part = patterned_mbuf(self->from.group, sizes[i], i);

		must(npuq_flow_set_user_data(part, &i, sizeof(i), 0));
		must(npuq_mbuf_append(chain, part));
	}
	return chain;
}

static void expect_chain(struct npuq_mbuf *chain, const size_t *sizes)
{
	struct npuq_mbuf *part;
	uint32_t i, label;

	for (i = 0; sizes[i]; i++) {
		must(npuq_mbuf_chain_get(chain, i, &part));
		must(npuq_flow_get_user_data(part, &label, sizeof(label), 0));
		require(label == i && npuq_mbuf_length(part) == sizes[i]);
		require(has_pattern(npuq_mbuf_data(part), sizes[i], i));
	}
	require(npuq_mbuf_chain_count(chain) == i && npuq_flow_transaction_id(chain) == 1);
	npuq_mbuf_free(chain);
}

TEST_F(chains, a_chain_arrives_though_its_start_has_split_the_free_memory)
{
	static const size_t sizes[] = { 100 * KIB, 700 * KIB, 0 };
	struct npuq_mbuf *earlier;

	earlier = new_mbuf(self->to.group, 450 * KIB);
	link_up(self);
	must(npuq_enqueue(self->from.queue, chain_of(self, sizes), 0));
	until(RECEIVER.waits_for_memory);
	npuq_mbuf_free(earlier);
	expect_chain(next_message(self), sizes);
	EXPECT_TRUE(is_empty(self->to.group));
}

TEST_F(chains, a_chain_may_fill_the_group_to_the_last_byte)
{
	static const size_t sizes[] = { 64, 4096, 128, 8192, MIB - 12544, 64, 0 };

	link_up(self);
	must(npuq_enqueue(self->from.queue, chain_of(self, sizes), 0));
	expect_chain(next_message(self), sizes);
	EXPECT_TRUE(is_empty(self->to.group));
}

TEST_F(chains, two_chains_that_each_have_half_the_group_both_arrive)
{
	static const size_t sizes[] = { 400 * KIB, 400 * KIB, 0 };
	const struct npuq_channel_opts *tagged = OPTS(npuq_channel_opts, .tag = 1);
	struct npuq_channel *sender, *receiver;
	struct npuq_mbuf *earlier, *got;

	earlier = new_mbuf(self->to.group, MIB);
	link_up(self);
	must(npuq_channel_open(self->to.endpoint, NPUQ_RECEIVER, "b",
			       npuq_channel_url(self->to.channel), tagged, &receiver));
	must(npuq_channel_open(self->from.endpoint, NPUQ_SENDER, "a",
			       npuq_channel_url(self->to.channel), tagged, &sender));
	must(npuq_channel_send(sender, chain_of(self, sizes), 0));
	must(npuq_channel_send(self->from.channel, chain_of(self, sizes), 0));
	until(RECEIVER.waits_for_memory && channel_stats(receiver).waits_for_memory);
	npuq_mbuf_free(earlier);
	for (int i = 0; i < 2; i++) {
		until(!npuq_dequeue(self->to.queue, 0, &got) ||
		      !npuq_channel_receive(receiver, 0, &got));
		expect_chain(got, sizes);
	}
}

TEST_F(chains, a_chain_of_more_mbufs_than_the_group_has_is_refused)
{
	static const size_t longest[] = { 1, 2, 3, 0 }, too_long[] = { 1, 2, 3, 4, 0 };

	must(npuq_group_open(unique_group_name(),
			     OPTS(npuq_group_opts, .size = MIB, .max_mbufs = 3), &self->to.group));
	self->to.queue = open_queue(self->to.group, "q");
	link_up(self);
	must(npuq_enqueue(self->from.queue, chain_of(self, longest), 0));
	expect_chain(next_message(self), longest);
	must(npuq_enqueue(self->from.queue, chain_of(self, too_long), 0));
	ASSERT_EQ(-EMSGSIZE, run_until_refused(&self->from, &self->to));
	EXPECT_NE(NULL, strstr(npuq_last_error(), "message 2 is a chain of more mbufs"));
	EXPECT_EQ(1, SENDER.queued);
	npuq_group_close(self->to.group);
}

TEST_F(chains, a_chain_that_fits_only_before_rounding_is_refused)
{
	struct npuq_mbuf *chain = new_mbuf(self->from.group, 33 * KIB);

	for (int i = 1; i < 31; i++)
		must(npuq_mbuf_append(chain, new_mbuf(self->from.group, 33 * KIB)));
	link_up(self);
	must(npuq_enqueue(self->from.queue, chain, 0));
	EXPECT_EQ(-EMSGSIZE, run_until_refused(&self->from, &self->to));
	EXPECT_EQ(1, SENDER.queued);
}

TEST_HARNESS_MAIN
