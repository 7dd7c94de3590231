// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* How queues, records and sizes share the memory of a group of the default size. */
#include <kselftest_harness.h>

#include "queue/group.h"
#include "queue/group_helpers.h"

#define GROUP_SIZE (256 * MIB)
#define FULL_HD ((size_t)1920 * 1080 * 3)
#define ULTRA_HD (4 * FULL_HD)

GROUP_FIXTURE(memory, 0)

/* Sends messages of @parts mbufs until the queue is full, and returns how many it took. */
static unsigned int fill(struct npuq_group *group, struct npuq_queue *queue, size_t size,
			 unsigned int parts)
{
	for (unsigned int sent = 0;; sent++) {
		struct npuq_mbuf *mbuf = new_mbuf(group, parts > 1 ? 8 : size);

		for (unsigned int part = 1; part < parts; part++)
			must(npuq_mbuf_append(mbuf, new_mbuf(group, size)));
		if (npuq_enqueue(queue, mbuf, 0)) {
			npuq_mbuf_free(mbuf);
			return sent;
		}
	}
}

static void send_end(struct npuq_group *group, struct npuq_queue *queue)
{
	struct npuq_mbuf *end = new_mbuf(group, 0);

	must(npuq_flow_set(end, &(struct npuq_flow){ .flags = NPUQ_FLOW_EOS, .null_data = true }));
	must(npuq_enqueue(queue, end, 0));
}

TEST_F(memory, a_default_queue_is_full_at_about_a_fifth_of_the_group)
{
	struct npuq_queue *queue = open_queue(self->group, "q");
	int writable = npuq_queue_writable_fd(queue);
	struct npuq_mbuf *mbuf;

	EXPECT_EQ(9, fill(self->group, queue, FULL_HD, 1));
	EXPECT_TRUE(stats_of(queue).full);
	ASSERT_EQ(0, npuq_dequeue(queue, 0, &mbuf));
	EXPECT_TRUE(polls_readable(writable, PATIENCE_MS));
	EXPECT_EQ(0, npuq_enqueue(queue, mbuf, 0));
}

/* Else one that was stopped meanwhile could give it to a new queue with the same id. */
TEST_F(memory, an_onlooker_leaves_a_queues_limit_alone)
{
	uint32_t id = stats_of(open_queue(self->group, "q")).id;

	status_of(join_group());
	EXPECT_EQ(0, npuq_shm_of(self->group)->queues[id].limit);
}

TEST_F(memory, a_chain_counts_whole)
{
	EXPECT_EQ(5, fill(self->group, open_queue(self->group, "q"), FULL_HD, 3));
}

TEST_F(memory, small_messages_fill_the_depth)
{
	EXPECT_EQ(256, fill(self->group, open_queue(self->group, "tiny"), 64, 1));
	EXPECT_EQ(256, fill(self->group, open_queue(self->group, "small"), 100 * KIB, 1));
}

TEST_F(memory, a_given_depth_is_kept_whoever_opens_first)
{
	struct npuq_queue *queue = open_queue(self->group, "late");

	EXPECT_EQ(20, fill(self->group, open_queue(self->group, "q", .depth = 20), FULL_HD, 1));
	open_queue(self->group, "late", .depth = 256);
	EXPECT_EQ(256, fill(self->group, queue, 384 * KIB, 1));
}

TEST_F(memory, an_empty_queue_takes_any_message)
{
	struct npuq_queue *queue = open_queue(self->group, "q");
	struct npuq_mbuf *mbuf = new_mbuf(self->group, GROUP_SIZE);

	for (int round = 0; round < 3; round++) {
		ASSERT_EQ(0, npuq_enqueue(queue, mbuf, 0));
		ASSERT_EQ(0, npuq_dequeue(queue, 0, &mbuf));
	}
}

static struct child send_frames(size_t size, unsigned int count)
{
	struct child child = fork_child();

	if (!child.pid) {
		struct npuq_group *group = join_group();
		struct npuq_queue *queue = open_queue(group, "q");

		while (count--)
			must(npuq_enqueue(queue, new_mbuf(group, size), NPUQ_FOREVER));
		_exit(0);
	}
	return child;
}

TEST_F(memory, a_reader_may_read_a_batch_ahead_that_is_larger_than_the_share)
{
	struct npuq_queue *queue = open_queue(self->group, "q", .use = NPUQ_EXCLUSIVE_READER);
	struct child producer = send_frames(ULTRA_HD, 18);
	struct npuq_mbuf *mbuf;
	uint64_t position;

	for (int batch = 0; batch < 3; batch++) {
		for (int i = 0; i < 6; i++)
			ASSERT_EQ(0, npuq_queue_read_ahead(queue, PATIENCE, &mbuf, &position));
		EXPECT_EQ(6, stats_of(queue).length);
		ASSERT_EQ(0, npuq_queue_consume(queue, position));
	}
	EXPECT_EQ(0, wait_child(producer));
}

TEST_F(memory, a_producer_wakes_when_memory_freed_elsewhere_enlarges_its_share)
{
	struct npuq_queue *queue = open_queue(self->group, "q");
	struct npuq_mbuf *scratch = new_mbuf(self->group, 200 * MIB);
	struct child producer = send_frames(FULL_HD, 8);

	wait_until(stats_of(queue).full);
	wait_until_asleep(producer.pid);
	npuq_mbuf_free(scratch);
	wait_until(stats_of(queue).length == 8);
}

TEST_F(memory, what_was_freed_into_a_cache_counts_as_free)
{
	struct npuq_mbuf *mbufs[250];

	ASSERT_EQ(250, npuq_mbuf_alloc_batch(self->group, MIB, 0, mbufs, 250));
	ASSERT_EQ(0, npuq_mbuf_free_batch(mbufs, 250));
	EXPECT_GE(fill(self->group, open_queue(self->group, "q"), MIB, 1), 25);
}

TEST_F(memory, unread_queues_leave_room_for_others)
{
	for (int i = 0; i < 6; i++)
		fill(self->group, open_queue(self->group, textf("%d", i)), FULL_HD / 4, 1);
	npuq_mbuf_free(new_mbuf(self->group, 2 * ULTRA_HD));
}

TEST_F(memory, unread_queues_of_small_messages_leave_mbufs_for_others)
{
	struct npuq_group *small = create_group(MIB);

	for (int i = 0; i < 8; i++)
		EXPECT_GT(fill(small, open_queue(small, textf("%d", i)), 8, 1), 0);
}

TEST_F(memory, a_queue_that_drops_keeps_the_newest_within_its_share)
{
	struct npuq_queue *queues[] = {
		open_queue(self->group, "overwrite", .policy = NPUQ_QUEUE_OVERWRITE),
		open_queue(self->group, "deep", .policy = NPUQ_QUEUE_OVERWRITE, .depth = 100),
		open_queue(self->group, "age", .max_age_ns = 1000 * PATIENCE),
	};

	for (size_t i = 0; i < ARRAY_SIZE(queues); i++) {
		struct npuq_queue_stats stats;

		for (uint64_t number = 0; number < 60; number++) {
			struct npuq_mbuf *mbuf;

			ASSERT_EQ(0, npuq_mbuf_alloc(self->group, FULL_HD, 0, &mbuf));
			*(uint64_t *)npuq_mbuf_data(mbuf) = number;
			ASSERT_EQ(0, npuq_enqueue(queues[i], mbuf, 0));
		}
		stats = stats_of(queues[i]);
		EXPECT_GE(stats.length, 4);
		EXPECT_LE(stats.length, 9);
		EXPECT_EQ(60, stats.length + stats.overwritten + stats.aged_out);
		EXPECT_EQ(60 - stats.length, receive_number(queues[i]));
	}
}

TEST_F(memory, unread_queues_that_drop_give_way_to_a_stage_that_starts_later)
{
	struct npuq_queue *monitors[4];
	struct npuq_mbuf *batch[24];

	for (size_t i = 0; i < ARRAY_SIZE(monitors); i++) {
		monitors[i] =
			open_queue(self->group, textf("%zu", i), .policy = NPUQ_QUEUE_OVERWRITE);
		for (int frame = 0; frame < 12; frame++)
			must(npuq_enqueue(monitors[i], new_mbuf(self->group, FULL_HD), 0));
	}
	EXPECT_EQ(24, npuq_mbuf_alloc_batch(self->group, FULL_HD, 0, batch, 24));
	while (!npuq_mbuf_alloc(self->group, FULL_HD, 0, batch))
		;
	for (size_t i = 0; i < ARRAY_SIZE(monitors); i++) {
		EXPECT_EQ(1, stats_of(monitors[i]).length);
		EXPECT_EQ(11, stats_of(monitors[i]).overwritten);
	}
}

TEST_F(memory, an_unread_queue_with_only_an_age_holds_no_producer_up)
{
	struct npuq_queue *queue = open_queue(self->group, "q", .max_age_ns = 1000 * PATIENCE);

	for (uint64_t number = 0; number < 300; number++)
		ASSERT_EQ(0, npuq_enqueue(queue, numbered_mbuf(self->group, number), 0));
	EXPECT_EQ(300 - 256, receive_number(queue));
}

TEST_F(memory, a_producer_waits_on_an_unread_queue_only_until_its_oldest_has_aged)
{
	struct npuq_queue *queue = open_queue(self->group, "q", .depth = 2, .max_age_ns = 5 * MS);

	for (uint64_t number = 0; number < 6; number++)
		ASSERT_EQ(0, npuq_enqueue(queue, numbered_mbuf(self->group, number), PATIENCE));
	EXPECT_EQ(4, stats_of(queue).aged_out);
}

TEST_F(memory, an_end_of_stream_drops_no_message)
{
	/* At this depth the ring would have no slot to spare. */
	struct npuq_queue *full =
		open_queue(self->group, "full", .depth = 64, .policy = NPUQ_QUEUE_OVERWRITE);
	struct npuq_queue *latest =
		open_queue(self->group, "latest", .depth = 1, .policy = NPUQ_QUEUE_OVERWRITE);
	struct npuq_queue *aged = open_queue(self->group, "aged", .depth = 1, .max_age_ns = 1);

	for (uint64_t number = 0; number < 64; number++) {
		send_number(self->group, full, number);
		send_number(self->group, latest, number);
		send_number(self->group, aged, number);
	}
	for (int producer = 0; producer < 2; producer++) {
		send_end(self->group, full);
		send_end(self->group, latest);
		send_end(self->group, aged);
	}
	EXPECT_EQ(66, stats_of(full).length);
	EXPECT_EQ(0, receive_number(full));
	EXPECT_EQ(63, receive_number(latest));
	EXPECT_EQ(63, receive_number(aged));

	/* A new stream brings the queue back to its depth. */
	send_number(self->group, latest, 64);
	EXPECT_EQ(1, stats_of(latest).length);
	EXPECT_EQ(64, receive_number(latest));
}

/* Batches of frames, each of which leaves a result that is kept for a while. */
static bool keeps_room(struct npuq_group *group, size_t frame_size, unsigned int batch,
		       size_t result_size, unsigned int kept)
{
	struct npuq_mbuf *results[32] = {}, *frames[64];
	unsigned int next = 0;
	bool fits = true;

	for (int round = 0; fits && round < 200; round++) {
		fits = npuq_mbuf_alloc_batch(group, frame_size, 0, frames, batch) == (int)batch;
		for (unsigned int i = 0; fits && i < batch; i++, next = (next + 1) % kept) {
			npuq_mbuf_free(results[next]);
			results[next] = new_mbuf(group, result_size);
			npuq_mbuf_free(frames[i]);
		}
	}
	fits = fits && npuq_mbuf_alloc_batch(group, ULTRA_HD, 0, frames, 6) == 6 &&
	       !npuq_mbuf_free_batch(frames, 6);
	return !npuq_mbuf_free_batch(results, kept) && fits;
}

TEST_F(memory, results_that_are_kept_do_not_split_the_room_for_frames)
{
	EXPECT_TRUE(keeps_room(self->group, FULL_HD / 2, 64, 100 * KIB, 32));
	for (unsigned int batch = 1; batch <= 8; batch++) {
		EXPECT_TRUE(keeps_room(self->group, ULTRA_HD, batch, 4 * KIB, 32));
		EXPECT_TRUE(keeps_room(self->group, ULTRA_HD, batch, 100 * KIB, 32));
		EXPECT_TRUE(keeps_room(self->group, ULTRA_HD, batch, MIB, 32));
		EXPECT_TRUE(keeps_room(self->group, ULTRA_HD, batch, 5 * MIB, 6));
	}
	EXPECT_TRUE(keeps_room(self->group, FULL_HD, 32, 100 * KIB, 32));
}

static void die_in_operator(size_t size)
{
	struct child child = fork_child();

	if (!child.pid) {
		struct npuq_group *group = join_group();
		struct npuq_operand operands[] = { { NPUQ_INPUT, new_mbuf(group, size) },
						   { NPUQ_OUTPUT, new_mbuf(group, size) } };
		struct npuq_run *run;
		struct npuq_op op;

		must(npuq_run_open(group, NULL, NULL, &run));
		must(npuq_op_begin(run, &(struct npuq_task){}, operands, 2, &op));
		tell_and_stay(child, 0);
	}
	hear(child);
	kill_child(child);
}

/* Acknowledges the oldest record, and returns how many of its two tensors it had kept. */
static unsigned int tensors_kept(struct npuq_group *group, size_t size)
{
	struct npuq_record *record;
	unsigned int kept = 0;

	must(npuq_record_next(group, PATIENCE, &record));
	require(record->tensor_count == 2);
	for (int i = 0; i < 2; i++) {
		require(record->tensors[i].bytes.size == size);
		kept += record->tensors[i].evidence == NPUQ_EVIDENCE_EXACT;
	}
	require(record->tensors_not_kept == 2 - kept);
	must(npuq_record_acknowledge(group, record));
	return kept;
}

TEST_F(memory, the_earliest_records_stay_whole_and_leave_a_restarted_stage_its_memory)
{
	for (int death = 0; death < 12; death++)
		die_in_operator(ULTRA_HD);
	wait_until(status_of(self->group).records_pending == 12);
	EXPECT_EQ(2, tensors_kept(self->group, ULTRA_HD));
	for (int death = 1; death < 12; death++)
		EXPECT_EQ(0, tensors_kept(self->group, ULTRA_HD));

	/* Collecting has given the room back. The first record may have more than a later one. */
	die_in_operator(2 * ULTRA_HD);
	EXPECT_EQ(2, tensors_kept(self->group, 2 * ULTRA_HD));
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(memory, the_first_record_takes_only_what_the_pipeline_can_spare)
{
	const size_t batch = 10 * FULL_HD;

	fill(self->group, open_queue(self->group, "q"), FULL_HD, 1);
	for (int death = 0; death < 2; death++)
		die_in_operator(batch);
	wait_until(status_of(self->group).records_pending == 2);
	EXPECT_EQ(1, tensors_kept(self->group, batch));
	EXPECT_EQ(0, tensors_kept(self->group, batch));
}

TEST_F(memory, a_first_records_snapshots_may_be_larger_than_what_they_leave_free)
{
	struct npuq_operand operands[] = { { NPUQ_INPUT, new_mbuf(self->group, 2 * ULTRA_HD) },
					   { NPUQ_OUTPUT, new_mbuf(self->group, 2 * ULTRA_HD) } };
	struct npuq_record *record;
	struct npuq_run *run;
	struct npuq_op op;

	must(npuq_run_open(self->group, NULL, NULL, &run));
	must(npuq_op_begin(run, &(struct npuq_task){}, operands, 2, &op));
	must(npuq_trigger(self->group, OPTS(npuq_trigger_opts, .op = &op)));
	must(npuq_record_next(self->group, PATIENCE, &record));
	EXPECT_EQ(0, record->tensors_not_kept);
	must(npuq_record_acknowledge(self->group, record));
	npuq_run_close(run);
}

TEST_HARNESS_MAIN
