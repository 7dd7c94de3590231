// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* Who has a group's memory, in status and in the errors of a full group. */
#include <kselftest_harness.h>

#include "profile/trace_helpers.h"

#define SIZE (16 * MIB)

GROUP_FIXTURE(memory, SIZE)

static struct npuq_memory_status memory_of(struct npuq_group *group)
{
	struct npuq_status status = status_of(group);
	struct npuq_memory_status memory = status.memory;

	require(memory.members + memory.queues + memory.records + memory.library ==
		status.bytes_in_use);
	require(status.bytes_in_use + memory.free == status.size);
	return memory;
}

static const char *refusal(struct npuq_group *group, size_t size, int64_t timeout_ns)
{
	struct npuq_mbuf *mbuf;

	require(npuq_mbuf_alloc(group, size, timeout_ns, &mbuf));
	return npuq_last_error();
}

static void die_in_an_operator(size_t size)
{
	struct child child = fork_child();

	if (!child.pid) {
		struct npuq_group *group = join_group();
		struct npuq_operand input = { NPUQ_INPUT, new_mbuf(group, size) };
		struct npuq_op op;

		must(npuq_op_begin(open_named_ops(group, (const char *const[]){ "op", NULL }),
				   &(struct npuq_task){ .name = "op" }, &input, 1, &op));
		tell_and_stay(child, 0);
	}
	hear(child);
	kill_child(child);
}

TEST_F(memory, each_byte_has_one_holder)
{
	struct npuq_mbuf *sent = new_mbuf(self->group, 2 * MIB), *copy;
	struct npuq_memory_status memory;

	must(npuq_mbuf_ref(sent, &copy));
	must(npuq_enqueue(open_queue(self->group, "q"), sent, 0));
	new_mbuf(self->group, 3 * MIB);
	die_in_an_operator(4 * MIB);
	npuq_mbuf_free(new_mbuf(self->group, MIB / 2));
	wait_until(status_of(self->group).members_died);
	memory = memory_of(self->group);
	EXPECT_EQ(2 * MIB, memory.queues);
	EXPECT_EQ(3 * MIB, memory.members);
	EXPECT_EQ(4 * MIB, memory.records);
	EXPECT_EQ(7 * MIB, memory.free);
	EXPECT_EQ(7 * MIB, memory.largest_free);
	EXPECT_HAS(run_npuq("status").out, "members 3145728, queues 2097152, records 4194304");
	EXPECT_HAS(run_npuq("top", "-n1", "-i10ms").out, "members 3.0M, queues 2.0M, records 4.0M");
	EXPECT_HAS(run_npuq("status", "--json").out, "\"records\": 4194304");
	EXPECT_HAS(run_npuq("status", "--prometheus").out,
		   textf("npuq_group_record_bytes{group=\"%s\"} 4194304", getenv("NPUQ_GROUP")));
}

TEST_F(memory, the_largest_free_piece_is_what_can_be_had)
{
	struct npuq_mbuf *first = new_mbuf(self->group, 6 * MIB);

	new_mbuf(self->group, 6 * MIB);
	npuq_mbuf_free(first);
	EXPECT_EQ(10 * MIB, memory_of(self->group).free);
	EXPECT_EQ(6 * MIB, memory_of(self->group).largest_free);
	EXPECT_HAS(refusal(self->group, 7 * MIB, 0), "the largest free piece is 6 MiB");
}

TEST_F(memory, a_full_group_names_its_largest_holder_and_the_fix)
{
	struct npuq_mbuf *mbuf;

	for (int i = 0; i < 4; i++)
		open_queue(self->group, textf("deep%d", i), .depth = NPUQ_MAX_DEPTH);
	EXPECT_NE(0, memory_of(self->group).library);
	EXPECT_HAS(refusal(self->group, SIZE, 0), "npuq's own rings");
	die_in_an_operator(3 * MIB);
	wait_until(status_of(self->group).members_died);
	EXPECT_HAS(refusal(self->group, SIZE, MS), "exception records hold 3 MiB of 16 MiB");
	EXPECT_HAS(npuq_last_error(), "run npuq collect, or raise --size");
	mbuf = new_mbuf(self->group, 5 * MIB);
	EXPECT_HAS(refusal(self->group, SIZE, MS),
		   textf("pid %d (memory_test) holds 5 MiB", getpid()));
	must(npuq_enqueue(open_queue(self->group, "q"), mbuf, 0));
	EXPECT_HAS(refusal(self->group, SIZE, MS), "queue 'q' holds 5 MiB");
	EXPECT_HAS(npuq_last_error(), "read that queue");
	must(npuq_file_save(scratch_path("frame"), 0, shared_memory(SIZE), SIZE));
	EXPECT_HAS(run_npuq("send", "q", scratch_path("frame"), "--timeout", "1ms").err,
		   "queue 'q' holds 5 MiB");
}

TEST_F(memory, a_lack_of_mbufs_is_told_from_a_lack_of_bytes)
{
	struct npuq_mbuf *mbuf;

	while (!npuq_mbuf_alloc(self->group, 8, 0, &mbuf))
		;
	EXPECT_HAS(npuq_last_error(), "holds 4096 of 4096 mbufs");
	EXPECT_HAS(npuq_last_error(), "--max-mbufs");
}

TEST_F(memory, kept_data_stays_until_its_last_keeper_is_gone)
{
	struct npuq_queue *queue = open_queue(self->group, "q");
	struct npuq_mbuf *sent = patterned_mbuf(self->group, SIZE, 1), *received;
	const void *data = npuq_mbuf_data(sent);
	struct npuq_group *second = join_group();

	must(npuq_mbuf_keep_data(sent));
	must(npuq_mbuf_keep_data(sent));
	must(npuq_enqueue(queue, sent, 0));
	must(npuq_dequeue(open_queue(second, "q"), 0, &received));
	must(npuq_mbuf_keep_data(received));
	npuq_mbuf_free(received);
	close_group(second);
	must(npuq_mbuf_release_data(sent));
	EXPECT_HAS(refusal(self->group, 8, 0), "(memory_test) holds 16 MiB");
	EXPECT_TRUE(has_pattern(data, SIZE, 1));
	must(npuq_mbuf_release_data(sent));
	EXPECT_EQ(-EALREADY, npuq_mbuf_release_data(sent));
	EXPECT_TRUE(is_empty(self->group));
}

TEST_HARNESS_MAIN
