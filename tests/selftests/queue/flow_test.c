// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* What travels in an mbuf's head. */
#include <kselftest_harness.h>

#include "queue/group_helpers.h"

GROUP_FIXTURE(flow, MIB)

static const struct npuq_tensor_desc cube = { NPUQ_DT_INT16,
					      NPUQ_FORMAT_NHWC,
					      { 8, { 1, 2, 1, 3, 5, 1, 1, 7 } } };
#define CUBE_SIZE 420

static struct npuq_mbuf *pass_through(struct npuq_queue *queue, struct npuq_mbuf *mbuf)
{
	must(npuq_enqueue(queue, mbuf, 0));
	must(npuq_dequeue(queue, 0, &mbuf));
	return mbuf;
}

static struct npuq_mbuf *with_id(struct npuq_group *group, uint64_t id)
{
	struct npuq_mbuf *mbuf = new_mbuf(group, 8);

	must(npuq_flow_set_transaction_id(mbuf, id));
	return mbuf;
}

TEST_F(flow, a_new_head_reads_as_zeros)
{
	static const struct npuq_head zeros;
	struct npuq_queue *queue = open_queue(self->group, "q", .policy = NPUQ_QUEUE_CUSTOM_IDS);

	for (int i = 0; i < 300; i++) {
		struct npuq_mbuf *mbuf = new_mbuf(self->group, i % 2 ? 8 : MIB / 2);
		struct npuq_tensor_desc desc;
		struct npuq_flow flow;

		ASSERT_EQ(0, npuq_flow_transaction_id(mbuf));
		ASSERT_FALSE(npuq_flow_has_custom_id(mbuf));
		ASSERT_EQ(0, npuq_flow_get(mbuf, &flow));
		ASSERT_FALSE(flow.start_time || flow.end_time || flow.flags || flow.null_data);
		ASSERT_EQ(-ENODATA, npuq_flow_get_tensor(mbuf, &desc));
		if (i % 3) {
			ASSERT_EQ(0, memcmp(&zeros, npuq_mbuf_head(mbuf), sizeof(zeros)));
			memset(npuq_mbuf_head(mbuf), 0x7f, sizeof(zeros));
		}
		npuq_mbuf_free(pass_through(queue, mbuf));
	}
}

TEST_F(flow, fields_lie_where_cann_has_them)
{
	const struct npuq_flow flow = { 11, 22, NPUQ_FLOW_EOS | NPUQ_FLOW_SEG, true };
	struct npuq_mbuf *mbuf = with_id(self->group, 33);
	uint64_t words[32], expected[32] = { 44, [24] = 33, [26] = 11, 22, 3 | 3ULL << 32 };

	ASSERT_EQ(sizeof(words), sizeof(struct npuq_head));
	ASSERT_EQ(0, npuq_flow_set(mbuf, &flow));
	ASSERT_EQ(0, npuq_flow_set_user_data(mbuf, expected, 8, 0));
	memcpy(words, npuq_mbuf_head(mbuf), sizeof(words));
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		EXPECT_EQ(expected[i], words[i]);
}

TEST_F(flow, the_head_travels_with_the_message)
{
	struct npuq_flow flow = { UINT64_MAX, 2, NPUQ_FLOW_SEG | 1U << 31 };
	struct npuq_mbuf *mbuf = new_mbuf(self->group, CUBE_SIZE);
	struct npuq_tensor_desc desc;
	char text[5];

	ASSERT_EQ(0, npuq_flow_set(mbuf, &flow));
	ASSERT_EQ(0, npuq_flow_set_user_data(mbuf, "tail", 5, NPUQ_USER_DATA_SIZE - 5));
	ASSERT_EQ(0, npuq_flow_set_tensor(mbuf, &cube));
	ASSERT_EQ(0, npuq_enqueue(open_queue(self->group, "q"), mbuf, 0));
	ASSERT_EQ(0, npuq_dequeue(open_queue(join_group(), "q"), 0, &mbuf));

	flow = (struct npuq_flow){};
	ASSERT_EQ(0, npuq_flow_get(mbuf, &flow));
	EXPECT_EQ(UINT64_MAX, flow.start_time);
	EXPECT_EQ(2, flow.end_time);
	EXPECT_EQ(NPUQ_FLOW_SEG | 1U << 31, flow.flags);
	ASSERT_EQ(0, npuq_flow_get_user_data(mbuf, text, 5, NPUQ_USER_DATA_SIZE - 5));
	EXPECT_STREQ("tail", text);
	ASSERT_EQ(0, npuq_flow_get_tensor(mbuf, &desc));
	EXPECT_EQ(cube.dtype, desc.dtype);
	EXPECT_EQ(cube.format, desc.format);
	EXPECT_EQ(cube.shape.rank, desc.shape.rank);
	EXPECT_EQ(0, memcmp(cube.shape.dims, desc.shape.dims, sizeof(desc.shape.dims)));
	EXPECT_EQ(1, npuq_mbuf_head(mbuf)->transaction_id);
}

TEST_F(flow, only_the_end_of_a_sequence_may_have_null_data)
{
	struct npuq_flow flow = { 1, 2, NPUQ_FLOW_SEG, true };
	struct npuq_mbuf *mbuf = new_mbuf(self->group, 0);

	EXPECT_EQ(-EINVAL, npuq_flow_set(mbuf, &flow));
	EXPECT_EQ(0, npuq_mbuf_head(mbuf)->start_time);
	flow.flags = NPUQ_FLOW_EOS;
	ASSERT_EQ(0, npuq_flow_set(mbuf, &flow));
	flow.null_data = false;
	ASSERT_EQ(0, npuq_flow_get(mbuf, &flow));
	EXPECT_TRUE(flow.null_data);
}

TEST_F(flow, user_data_stays_within_its_64_bytes)
{
	const size_t outside[][2] = { { 65, 0 },       { 64, 1 },	{ 1, 64 },
				      { 2, SIZE_MAX }, { SIZE_MAX, 2 }, { 1, 1ULL << 32 } };
	struct npuq_mbuf *mbuf = new_mbuf(self->group, 0);
	char bytes[NPUQ_USER_DATA_SIZE];

	fill_pattern(bytes, sizeof(bytes), 1);
	ASSERT_EQ(0, npuq_flow_set_user_data(mbuf, bytes, sizeof(bytes), 0));
	for (size_t i = 0; i < ARRAY_SIZE(outside); i++) {
		EXPECT_EQ(-ERANGE, npuq_flow_set_user_data(mbuf, "", outside[i][0], outside[i][1]));
		EXPECT_EQ(-ERANGE,
			  npuq_flow_get_user_data(mbuf, bytes, outside[i][0], outside[i][1]));
	}
	EXPECT_EQ(-EINVAL, npuq_flow_set_user_data(mbuf, NULL, 1, 0));
	EXPECT_EQ(-EINVAL, npuq_flow_get_user_data(mbuf, bytes, 0, 0));
	EXPECT_TRUE(has_pattern(npuq_mbuf_head(mbuf)->user_data, sizeof(bytes), 1));
}

TEST_F(flow, the_first_queue_gives_the_id_and_later_ones_keep_it)
{
	struct npuq_queue *first = open_queue(self->group, "first");
	struct npuq_queue *second = open_queue(self->group, "second");

	npuq_mbuf_free(pass_through(second, new_mbuf(self->group, 8)));
	for (uint64_t id = 1; id <= 200; id++) {
		struct npuq_mbuf *mbuf = new_mbuf(self->group, 8);

		if (id % 2)
			npuq_mbuf_head(mbuf);
		mbuf = pass_through(second, pass_through(first, mbuf));
		ASSERT_EQ(id, npuq_flow_transaction_id(mbuf));
		ASSERT_EQ(id, npuq_mbuf_head(mbuf)->transaction_id);
		ASSERT_FALSE(npuq_flow_has_custom_id(mbuf));
		npuq_mbuf_free(mbuf);
	}
}

TEST_F(flow, a_custom_id_needs_a_queue_that_allows_it)
{
	struct npuq_queue *plain = open_queue(self->group, "plain", .use = NPUQ_PRODUCER);
	struct npuq_mbuf *mbuf = with_id(self->group, 70);

	EXPECT_EQ(-EPROTO, npuq_enqueue(plain, mbuf, 0));
	EXPECT_EQ(0, stats_of(plain).enqueued);
	EXPECT_EQ(-ERANGE, npuq_flow_set_transaction_id(mbuf, UINT64_MAX));
	mbuf = pass_through(open_queue(self->group, "q", .policy = NPUQ_QUEUE_CUSTOM_IDS), mbuf);
	EXPECT_EQ(70, npuq_flow_transaction_id(mbuf));
	EXPECT_TRUE(npuq_flow_has_custom_id(mbuf));
	ASSERT_EQ(0, npuq_flow_set_transaction_id(mbuf, 0));
	EXPECT_EQ(1, npuq_flow_transaction_id(pass_through(plain, mbuf)));
}

TEST_F(flow, automatic_ids_go_on_from_the_highest_custom_one)
{
	struct npuq_queue *queue =
		open_queue(self->group, "q", .depth = 1, .policy = NPUQ_QUEUE_CUSTOM_IDS);
	struct npuq_mbuf *mbuf = new_mbuf(self->group, 8), *custom;

	pass_through(queue, with_id(self->group, 70));
	ASSERT_EQ(0, npuq_enqueue(queue, with_id(self->group, 5), 0));
	EXPECT_EQ(-ETIMEDOUT, npuq_enqueue(queue, mbuf, MS));
	EXPECT_EQ(0, npuq_flow_transaction_id(mbuf));
	ASSERT_EQ(0, npuq_dequeue(queue, 0, &custom));
	EXPECT_EQ(71, npuq_flow_transaction_id(pass_through(queue, mbuf)));
}

TEST_F(flow, a_derived_message_gets_the_head_but_keeps_its_tensor)
{
	const struct npuq_tensor_desc scalar = { NPUQ_DT_FLOAT, NPUQ_FORMAT_ND };
	struct npuq_queue *queue = open_queue(self->group, "q");
	struct npuq_mbuf *from = pass_through(queue, new_mbuf(self->group, CUBE_SIZE));
	struct npuq_mbuf *to = new_mbuf(self->group, 4);
	struct npuq_tensor_desc desc;

	ASSERT_EQ(0, npuq_flow_copy(to, from));
	EXPECT_EQ(1, npuq_flow_transaction_id(to));
	npuq_mbuf_head(from)->route_label = 9;
	ASSERT_EQ(0, npuq_flow_set_tensor(from, &cube));
	ASSERT_EQ(0, npuq_flow_copy(to, from));
	EXPECT_EQ(-ENODATA, npuq_flow_get_tensor(to, &desc));
	ASSERT_EQ(0, npuq_flow_set_tensor(to, &scalar));
	ASSERT_EQ(0, npuq_flow_copy(to, from));
	to = pass_through(queue, to);
	EXPECT_EQ(1, npuq_flow_transaction_id(to));
	EXPECT_EQ(9, npuq_mbuf_head(to)->route_label);
	ASSERT_EQ(0, npuq_flow_get_tensor(to, &desc));
	EXPECT_EQ(0, desc.shape.rank);
}

TEST_F(flow, a_tensor_description_must_fit)
{
	const struct npuq_tensor_desc wrong[] = {
		{ 200, NPUQ_FORMAT_ND },
		{ NPUQ_DT_INT8, NPUQ_FORMAT_ND, { NPUQ_MAX_RANK + 1 } },
		{ NPUQ_DT_INT8, NPUQ_FORMAT_ND, { 1, { -1 } } },
	};
	struct npuq_mbuf *mbuf = new_mbuf(self->group, CUBE_SIZE);
	struct npuq_tensor_desc desc;

	EXPECT_EQ(-EMSGSIZE, npuq_flow_set_tensor(new_mbuf(self->group, CUBE_SIZE - 1), &cube));
	ASSERT_EQ(0, npuq_flow_set_tensor(mbuf, &cube));
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		EXPECT_EQ(-EINVAL, npuq_flow_set_tensor(mbuf, &wrong[i]));
	ASSERT_EQ(0, npuq_flow_get_tensor(mbuf, &desc));
	EXPECT_EQ(cube.dtype, desc.dtype);
	ASSERT_EQ(0, npuq_flow_set_tensor(mbuf, NULL));
	EXPECT_EQ(-ENODATA, npuq_flow_get_tensor(mbuf, &desc));
}

TEST_HARNESS_MAIN
