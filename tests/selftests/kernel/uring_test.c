// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: kernel
/* Commands that would sleep leave the ring free, and keep their payload meanwhile. */
#include <kselftest_harness.h>

#include "core/view.h"
#include "queue/group_helpers.h"
#include "raw.h"

#define ENTRIES 8

FIXTURE(uring)
{
	struct npuq_group *group;
	struct raw raw;
};

FIXTURE_SETUP(uring)
{
	if (!has_uring_cmd())
		SKIP(return, "the module was built without uring_cmd");
	self->group = create_group(16 * MIB);
	raw_open(&self->raw, getenv("NPUQ_GROUP"), true);
}

FIXTURE_TEARDOWN(uring)
{
	raw_close(&self->raw);
	end_test();
}

/* A ring has a thread for workers only once a command has needed one. */
static bool has_worker(void)
{
	return count_entries("/proc/self/task") > 3;
}

static struct io_uring_sqe *prepare(struct raw *raw, unsigned int command, const void *argument)
{
	struct io_uring_sqe *sqe = io_uring_get_sqe(&raw->ring);

	npuq_prep_uring_cmd(sqe, raw->fd, command, argument);
	return sqe;
}

/* And at once reuses the entries, as a busy program would. */
static void submit(struct raw *raw)
{
	must(io_uring_submit(&raw->ring));
	memset(raw->ring.sq.sqes, 0xff, raw->ring.sq.ring_entries * sizeof(struct io_uring_sqe));
}

static int next_result(struct raw *raw)
{
	struct io_uring_cqe *cqe;
	int result;

	must(io_uring_wait_cqe(&raw->ring, &cqe));
	result = cqe->res;
	io_uring_cqe_seen(&raw->ring, cqe);
	return result;
}

TEST_F(uring, messages_move_inline_whatever_an_entry_held_before)
{
	struct npuq_ioc_mbuf mbuf = { .size = 8 };
	struct npuq_ioc_batch batch = { (uintptr_t)&mbuf, 1, sizeof(mbuf),
					raw_queue_open(&self->raw, "q", 0) };

	for (int round = 0; round < ENTRIES; round++) {
		prepare(&self->raw, NPUQ_IOCTL_MBUF_ALLOC, &batch);
		prepare(&self->raw, NPUQ_IOCTL_ENQUEUE, &batch);
		prepare(&self->raw, NPUQ_IOCTL_DEQUEUE, &batch);
		prepare(&self->raw, NPUQ_IOCTL_MBUF_FREE, &batch);
		submit(&self->raw);
		ASSERT_EQ(4, io_uring_cq_ready(&self->raw.ring));
		for (int i = 0; i < 4; i++)
			EXPECT_EQ(1, next_result(&self->raw));
	}
	EXPECT_FALSE(has_worker());
}

TEST_F(uring, a_trigger_copies_on_a_worker_and_a_linked_free_follows_it)
{
	struct npuq_ioc_mbuf mbuf = { .size = 256 * KIB };
	struct npuq_ioc_batch batch = { (uintptr_t)&mbuf, 1, sizeof(mbuf) };
	struct npuq_ioc_tensor tensor = { .size = mbuf.size, .source = NPUQ_SOURCE_MBUF };
	struct npuq_ioc_trigger trigger = { .tensors = (uintptr_t)&tensor,
					    .tensor_count = 1,
					    .tensor_stride = sizeof(tensor) };

	for (uint64_t round = 0; round < ENTRIES; round++) {
		struct npuq_record *record;

		ASSERT_EQ(1, raw_call(&self->raw, NPUQ_IOCTL_MBUF_ALLOC, &batch));
		fill_pattern(self->raw.memory + mbuf.data, mbuf.size, round);
		tensor.handle = mbuf.handle;
		prepare(&self->raw, NPUQ_IOCTL_TRIGGER, &trigger)->flags =
			round % 2 * IOSQE_IO_LINK;
		if (round % 2)
			prepare(&self->raw, NPUQ_IOCTL_MBUF_FREE, &batch)->flags = IOSQE_ASYNC;
		submit(&self->raw);
		ASSERT_EQ(1, next_result(&self->raw));
		ASSERT_EQ(1, round % 2 ? next_result(&self->raw) :
					 raw_call(&self->raw, NPUQ_IOCTL_MBUF_FREE, &batch));
		EXPECT_TRUE(has_worker());
		must(npuq_record_next(self->group, 0, &record));
		EXPECT_TRUE(has_pattern(npuq_record_bytes(self->group, record->tensors[0].bytes),
					mbuf.size, round));
		must(npuq_record_acknowledge(self->group, record));
	}
}

TEST_F(uring, a_worker_does_the_waiting_for_the_allocators_lock)
{
	struct npuq_shm_header *header = (struct npuq_shm_header *)self->raw.memory;
	struct npuq_ioc_mbuf mbuf = { .size = 8 };
	struct npuq_ioc_batch batch = { (uintptr_t)&mbuf, 1, sizeof(mbuf) };

	header->lock = npuq_group_member(self->group);
	prepare(&self->raw, NPUQ_IOCTL_MBUF_ALLOC, &batch);
	submit(&self->raw);
	EXPECT_EQ(-ENOLCK, next_result(&self->raw));
	EXPECT_TRUE(has_worker());
	header->lock = 0;
	EXPECT_EQ(1, raw_call(&self->raw, NPUQ_IOCTL_MBUF_ALLOC, &batch));
}

/* It searches every mbuf for leases, and needs the lock to set the failed ones aside. */
TEST_F(uring, a_worker_closes_a_queue)
{
	struct npuq_ioc_queue_close request = { raw_queue_open(&self->raw, "q", 0) };

	ASSERT_FALSE(has_worker());
	prepare(&self->raw, NPUQ_IOCTL_QUEUE_CLOSE, &request);
	submit(&self->raw);
	EXPECT_EQ(0, next_result(&self->raw));
	EXPECT_TRUE(has_worker());
}

TEST_HARNESS_MAIN
