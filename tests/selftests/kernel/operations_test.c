// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: kernel
/* Each operation, through ioctl and through io_uring, against a libnpuq member. */
#include <poll.h>
#include <sys/mman.h>

#include <kselftest_harness.h>

#include "queue/group_helpers.h"
#include "raw.h"

FIXTURE(abi)
{
	struct npuq_group *group;
	struct npuq_queue *queue;
	struct raw raw;
	uint32_t id;
};

FIXTURE_VARIANT(abi)
{
	bool uses_ring;
};

FIXTURE_VARIANT_ADD(abi, ioctl){ false };
FIXTURE_VARIANT_ADD(abi, io_uring){ true };

FIXTURE_SETUP(abi)
{
	if (variant->uses_ring && !has_uring_cmd())
		SKIP(return, "the module was built without uring_cmd");
	self->group = create_group(MIB);
	self->queue = open_queue(self->group, "q", .depth = 4);
	raw_open(&self->raw, getenv("NPUQ_GROUP"), variant->uses_ring);
	self->id = must(raw_queue_open(&self->raw, "q", 0));
}

FIXTURE_TEARDOWN(abi)
{
	raw_close(&self->raw);
	end_test();
}

#define ALLOC(mbufs, count) raw_batch(&self->raw, NPUQ_IOCTL_MBUF_ALLOC, 0, mbufs, count)
#define FREE(mbufs, count) raw_batch(&self->raw, NPUQ_IOCTL_MBUF_FREE, 0, mbufs, count)
#define INFO(mbufs, count) raw_batch(&self->raw, NPUQ_IOCTL_MBUF_INFO, 0, mbufs, count)
#define ENQUEUE(mbufs, count) raw_batch(&self->raw, NPUQ_IOCTL_ENQUEUE, self->id, mbufs, count)
#define DEQUEUE(mbufs, count) raw_batch(&self->raw, NPUQ_IOCTL_DEQUEUE, self->id, mbufs, count)

static struct npuq_head *head_of(struct raw *raw, const struct npuq_ioc_mbuf *mbuf)
{
	return (struct npuq_head *)(raw->memory + mbuf->head);
}

TEST_F(abi, sends_to_the_library)
{
	struct npuq_ioc_mbuf sent = { .size = 5000, .align = 4096 };
	struct npuq_mbuf *received;
	struct npuq_tensor_desc tensor;
	struct npuq_flow flow;

	ASSERT_EQ(1, ALLOC(&sent, 1));
	EXPECT_EQ(0, sent.data % 4096);
	EXPECT_EQ(5000, sent.length);
	fill_pattern(self->raw.memory + sent.data, 4000, 1);
	head_of(&self->raw, &sent)->flow_flags = NPUQ_FLOW_SEG;
	head_of(&self->raw, &sent)->has_tensor = true;
	head_of(&self->raw, &sent)->dtype = NPUQ_DT_FLOAT16;
	head_of(&self->raw, &sent)->format = NPUQ_FORMAT_NHWC;
	sent.length = 4000;
	ASSERT_EQ(1, ENQUEUE(&sent, 1));

	ASSERT_EQ(0, npuq_dequeue(self->queue, 0, &received));
	EXPECT_EQ(4000, npuq_mbuf_length(received));
	EXPECT_TRUE(has_pattern(npuq_mbuf_data(received), 4000, 1));
	EXPECT_EQ(1, npuq_flow_transaction_id(received));
	ASSERT_EQ(0, npuq_flow_get(received, &flow));
	EXPECT_EQ(NPUQ_FLOW_SEG, flow.flags);
	ASSERT_EQ(0, npuq_flow_get_tensor(received, &tensor));
	EXPECT_EQ(NPUQ_DT_FLOAT16, tensor.dtype);
	EXPECT_EQ(NPUQ_FORMAT_NHWC, tensor.format);
}

TEST_F(abi, receives_a_chain_from_the_library)
{
	struct npuq_mbuf *sent = patterned_mbuf(self->group, 100, 1);
	struct npuq_ioc_mbuf first = {}, second = {};

	ASSERT_EQ(0, npuq_mbuf_append(sent, patterned_mbuf(self->group, 200, 2)));
	ASSERT_EQ(0, npuq_enqueue(self->queue, sent, 0));
	ASSERT_EQ(1, DEQUEUE(&first, 1));
	EXPECT_TRUE(has_pattern(self->raw.memory + first.data, 100, 1));
	EXPECT_EQ(1, head_of(&self->raw, &first)->transaction_id);
	second.handle = first.next;
	ASSERT_EQ(1, INFO(&second, 1));
	EXPECT_EQ(200, second.length);
	EXPECT_EQ(0, second.next);
	EXPECT_TRUE(has_pattern(self->raw.memory + second.data, 200, 2));
	EXPECT_EQ(-EPERM, FREE(&second, 1));
	EXPECT_EQ(1, FREE(&first, 1));
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(abi, a_batch_stops_where_the_queue_is_full_or_empty)
{
	struct npuq_ioc_mbuf out[6] = {}, in[6] = {};

	for (int i = 0; i < 6; i++)
		out[i].size = i;
	ASSERT_EQ(6, ALLOC(out, 6));
	EXPECT_EQ(4, ENQUEUE(out, 6));
	EXPECT_EQ(-ENOSPC, ENQUEUE(out + 4, 2));
	ASSERT_EQ(4, DEQUEUE(in, 6));
	EXPECT_EQ(-ENODATA, DEQUEUE(in + 4, 2));
	for (int i = 0; i < 4; i++)
		EXPECT_EQ(i, in[i].length);
	EXPECT_EQ(4, FREE(in, 4));
	EXPECT_EQ(2, FREE(out + 4, 2));
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(abi, a_bare_handle_sends_the_whole_length_and_a_length_of_zero_nothing)
{
	struct npuq_ioc_mbuf mbuf = { .size = 100 }, bare = {};

	ASSERT_EQ(1, ALLOC(&mbuf, 1));
	bare.handle = mbuf.handle;
	ASSERT_EQ(1, ENQUEUE(&bare, 1));
	ASSERT_EQ(1, DEQUEUE(&mbuf, 1));
	EXPECT_EQ(100, mbuf.length);
	mbuf.length = 0;
	ASSERT_EQ(1, ENQUEUE(&mbuf, 1));
	ASSERT_EQ(1, DEQUEUE(&bare, 1));
	EXPECT_EQ(0, bare.length);
}

TEST_F(abi, the_batch_of_any_queue_can_be_freed)
{
	struct npuq_ioc_mbuf mbuf = {};
	struct npuq_ioc_batch batch = { (uintptr_t)&mbuf, 1, sizeof(mbuf),
					raw_queue_open(&self->raw, "second", 0) };

	send_number(self->group, open_queue(self->group, "second"), 1);
	ASSERT_EQ(1, batch.queue);
	ASSERT_EQ(1, raw_call(&self->raw, NPUQ_IOCTL_DEQUEUE, &batch));
	EXPECT_EQ(1, raw_call(&self->raw, NPUQ_IOCTL_MBUF_FREE, &batch));
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(abi, each_misuse_has_its_own_error)
{
	struct npuq_ioc_mbuf mbuf = { .size = 8 }, whole = { .size = MIB }, other;

	EXPECT_EQ(-EMSGSIZE, ALLOC(&(struct npuq_ioc_mbuf){ .size = MIB + 1 }, 1));
	EXPECT_EQ(-EINVAL, ALLOC(&(struct npuq_ioc_mbuf){ .align = 96 }, 1));
	ASSERT_EQ(1, ALLOC(&mbuf, 1));
	EXPECT_EQ(-ENOBUFS, ALLOC(&whole, 1));
	other = mbuf;
	other.length = 9;
	EXPECT_EQ(-EMSGSIZE, ENQUEUE(&other, 1));
	EXPECT_EQ(-EBADF, raw_batch(&self->raw, NPUQ_IOCTL_ENQUEUE, self->id + 1, &mbuf, 1));
	EXPECT_EQ(-EBADF, FREE(&(struct npuq_ioc_mbuf){ .handle = 0xffffff }, 1));
	other.handle = npuq_mbuf_handle(new_mbuf(self->group, 8));
	EXPECT_EQ(-EXDEV, FREE(&other, 1));

	head_of(&self->raw, &mbuf)->transaction_id = 7;
	head_of(&self->raw, &mbuf)->data_flags = NPUQ_DATA_CUSTOM_ID;
	EXPECT_EQ(-EPROTO, ENQUEUE(&mbuf, 1));
	head_of(&self->raw, &mbuf)->data_flags = 0;
	ASSERT_EQ(1, ENQUEUE(&mbuf, 1));
	EXPECT_EQ(-ESTALE, FREE(&mbuf, 1));
	ASSERT_EQ(1, DEQUEUE(&mbuf, 1));
	ASSERT_EQ(1, FREE(&mbuf, 1));
	EXPECT_EQ(-EALREADY, FREE(&mbuf, 1));
	EXPECT_EQ(1, status_of(self->group).mbufs_in_use);
}

TEST_F(abi, padding_and_unknown_flags_are_refused)
{
	struct npuq_ioc_mbuf mbuf = {};
	struct npuq_ioc_batch good = { (uintptr_t)&mbuf, 1, sizeof(mbuf) }, batch;
	struct npuq_record record;
	struct raw *raw = &self->raw;

	EXPECT_EQ(-EINVAL, raw_call(raw, NPUQ_IOCTL_QUEUE_STATS,
				    &(struct npuq_ioc_queue_stats){ .pad = 1 }));
	batch = good, batch.flags = 1;
	EXPECT_EQ(-EINVAL, raw_call(raw, NPUQ_IOCTL_MBUF_ALLOC, &batch));
	batch = good, batch.stride = 12;
	EXPECT_EQ(-EINVAL, raw_call(raw, NPUQ_IOCTL_MBUF_ALLOC, &batch));
	batch = good, batch.count = NPUQ_MAX_BATCH + 1;
	EXPECT_EQ(-EINVAL, raw_call(raw, NPUQ_IOCTL_MBUF_ALLOC, &batch));
	EXPECT_EQ(-EINVAL, raw_call(raw, NPUQ_IOCTL_QUEUE_OPEN,
				    &(struct npuq_ioc_queue_open){ "q", .flags = 4 }));
	EXPECT_EQ(-EINVAL, raw_call(raw, NPUQ_IOCTL_QUEUE_OPEN,
				    &(struct npuq_ioc_queue_open){ "r", .policy = NPUQ_OPEN_NEW }));
	EXPECT_EQ(-EPERM, raw_call(raw, NPUQ_IOCTL_QUEUE_OPEN,
				   &(struct npuq_ioc_queue_open){ "npuq.router.1" }));
	EXPECT_EQ(-EINVAL, raw_call(raw, NPUQ_IOCTL_QUEUE_CLOSE,
				    &(struct npuq_ioc_queue_close){ self->id, 1 }));
	EXPECT_EQ(-EINVAL, raw_call(raw, NPUQ_IOCTL_RECORD_READ,
				    &(struct npuq_ioc_record_read){ (uintptr_t)&record,
								    sizeof(record), 2 }));
	EXPECT_EQ(-EINVAL, raw_call(raw, NPUQ_IOCTL_RECORD_ACK,
				    &(struct npuq_ioc_record_ack){ 1, .flags = 4 }));
	EXPECT_EQ(-EINVAL, raw_call(raw, NPUQ_IOCTL_RECORD_ACK,
				    &(struct npuq_ioc_record_ack){ 1, .pad = 1 }));
	EXPECT_EQ(-EINVAL,
		  raw_call(raw, NPUQ_IOCTL_STREAM, &(struct npuq_ioc_stream){ .flags = 2 }));
	EXPECT_EQ(-EINVAL, raw_call(raw, NPUQ_IOCTL_STREAM, &(struct npuq_ioc_stream){ .pad = 1 }));
	EXPECT_EQ(-EINVAL, raw_watch(raw, NPUQ_EVENT_READABLE(self->id), 4));
	EXPECT_EQ(-EINVAL, raw_watch(raw, ~0U, 0));
	EXPECT_EQ(-EINVAL, raw_ioctl(raw, NPUQ_IOCTL_WAKE, &(struct npuq_ioc_wake){ .pad = 1 }));
	EXPECT_EQ(-ENOTTY, raw_call(raw, _IOW(NPUQ_IOCTL_TYPE, 0x7f, int), &batch));
	EXPECT_EQ(1, raw_call(raw, NPUQ_IOCTL_MBUF_ALLOC, &good));
}

TEST_F(abi, structs_may_be_shorter_or_longer)
{
	struct grown_mbuf {
		struct npuq_ioc_mbuf known;
		uint64_t future;
	} mbuf = { .known.size = 8 };
	struct grown_batch {
		struct npuq_ioc_batch known;
		uint64_t future;
	} batch = { { (uintptr_t)&mbuf, 1, sizeof(mbuf) } };
	unsigned int grown =
		_IOW(NPUQ_IOCTL_TYPE, _IOC_NR(NPUQ_IOCTL_MBUF_ALLOC), struct grown_batch);
	unsigned int shrunk = _IOW(NPUQ_IOCTL_TYPE, _IOC_NR(NPUQ_IOCTL_MBUF_FREE), __u64[2]);
	uint64_t handle;

	batch.future = 1;
	EXPECT_EQ(-E2BIG, raw_call(&self->raw, grown, &batch));
	batch.future = 0;
	mbuf.future = 1;
	EXPECT_EQ(-E2BIG, raw_call(&self->raw, grown, &batch));
	mbuf.future = 0;
	ASSERT_EQ(1, raw_call(&self->raw, grown, &batch));

	handle = mbuf.known.handle;
	batch.known = (struct npuq_ioc_batch){ (uintptr_t)&handle, 1, sizeof(handle), .flags = 1 };
	EXPECT_EQ(1, raw_call(&self->raw, shrunk, &batch));
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(abi, a_message_stays_if_its_reply_cannot_be_written)
{
	struct npuq_ioc_mbuf *read_only =
		mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	send_number(self->group, self->queue, 5);
	EXPECT_EQ(-EFAULT, DEQUEUE(read_only, 1));
	EXPECT_EQ(5, receive_number(self->queue));
}

TEST_F(abi, a_name_without_an_end_is_refused)
{
	struct npuq_ioc_queue_open request = {};

	memset(request.name, 'x', sizeof(request.name));
	EXPECT_EQ(-ENAMETOOLONG, raw_call(&self->raw, NPUQ_IOCTL_QUEUE_OPEN, &request));
}

TEST_F(abi, an_exclusive_reader_keeps_the_kernel_out_too)
{
	struct npuq_ioc_mbuf mbuf = {};

	open_queue(self->group, "q", .use = NPUQ_EXCLUSIVE_READER);
	EXPECT_EQ(-EBUSY, DEQUEUE(&mbuf, 1));
}

TEST_F(abi, watches_follow_the_queue)
{
	int readable =
		must(raw_watch(&self->raw, NPUQ_EVENT_READABLE(self->id), NPUQ_WATCH_HANGUP));
	int writable = must(raw_watch(&self->raw, NPUQ_EVENT_WRITABLE(self->id), 0));
	struct pollfd hang_up = { readable, POLLIN };
	struct npuq_ioc_mbuf mbufs[4] = {};

	EXPECT_FALSE(polls_readable(readable, 0));
	for (int i = 0; i < 4; i++) {
		EXPECT_TRUE(polls_readable(writable, 0));
		send_number(self->group, self->queue, i);
		EXPECT_TRUE(polls_readable(readable, 0));
	}
	EXPECT_FALSE(polls_readable(writable, 0));
	ASSERT_EQ(4, DEQUEUE(mbufs, 4));
	EXPECT_FALSE(polls_readable(readable, 0));
	close_queue(self->queue);
	ASSERT_EQ(1, poll(&hang_up, 1, 0));
	EXPECT_TRUE(hang_up.revents & POLLHUP);
}

TEST_F(abi, the_memory_watch_wakes_when_an_mbuf_is_freed)
{
	struct npuq_mbuf *whole = new_mbuf(self->group, MIB);
	int memory = must(raw_watch(&self->raw, NPUQ_EVENT_MEMORY, 0));
	struct npuq_ioc_mbuf mbuf = { .size = 1 };
	uint64_t mask;

	EXPECT_EQ(-ENOBUFS, ALLOC(&mbuf, 1));
	EXPECT_FALSE(polls_readable(memory, 0));
	npuq_mbuf_free(whole);
	EXPECT_TRUE(polls_readable(memory, 0));
	EXPECT_EQ(1, ALLOC(&mbuf, 1));
	EXPECT_EQ(sizeof(mask), read(memory, &mask, sizeof(mask)));
	EXPECT_FALSE(polls_readable(memory, 0));
}

TEST_F(abi, a_trigger_copies_and_its_record_stays_until_acknowledged)
{
	int watch = must(raw_watch(&self->raw, NPUQ_EVENT_RECORDS, 0));
	struct npuq_ioc_mbuf mbuf = { .size = 100 };
	char outside[50];
	struct npuq_ioc_tensor tensors[] = {
		{ .offset = 10, .size = 90, .source = NPUQ_SOURCE_MBUF },
		{ .offset = (uintptr_t)outside,
		  .size = 50,
		  .role = NPUQ_OUTPUT,
		  .source = NPUQ_SOURCE_ADDRESS },
		{ .offset = 8, .size = 50, .role = NPUQ_OUTPUT, .source = NPUQ_SOURCE_ADDRESS },
	};
	struct npuq_ioc_trigger trigger = { .error_code = 507015,
					    .tensors = (uintptr_t)tensors,
					    .tensor_count = 3,
					    .tensor_stride = sizeof(*tensors),
					    .op_name = "conv" };
	struct npuq_record record;
	struct npuq_ioc_record_read request = { (uintptr_t)&record, sizeof(record) };
	struct npuq_ioc_record_ack ack = { 1, NPUQ_ACK_KEEP };

	EXPECT_EQ(-ENODATA, raw_call(&self->raw, NPUQ_IOCTL_RECORD_READ, &request));
	ASSERT_EQ(1, ALLOC(&mbuf, 1));
	tensors[0].handle = mbuf.handle;
	fill_pattern(self->raw.memory + mbuf.data + 10, 90, 1);
	fill_pattern(outside, 50, 2);
	ASSERT_EQ(1, raw_call(&self->raw, NPUQ_IOCTL_TRIGGER, &trigger));
	memset(self->raw.memory + mbuf.data, 0, 100);
	ASSERT_EQ(1, FREE(&mbuf, 1));

	EXPECT_TRUE(polls_readable(watch, 0));
	EXPECT_EQ(-ENOENT, raw_call(&self->raw, NPUQ_IOCTL_RECORD_ACK, &ack));
	ASSERT_EQ(0, raw_call(&self->raw, NPUQ_IOCTL_RECORD_READ, &request));
	EXPECT_FALSE(polls_readable(watch, 0));
	EXPECT_EQ(0, raw_call(&self->raw, NPUQ_IOCTL_RECORD_ACK, &ack));
	ASSERT_EQ(0, raw_call(&self->raw, NPUQ_IOCTL_RECORD_READ, &request));
	EXPECT_STREQ("conv", record.op_name);
	EXPECT_EQ(507015, record.error_code);
	EXPECT_EQ(getpid(), record.pid);
	ASSERT_EQ(3, record.tensor_count);
	EXPECT_TRUE(has_pattern(self->raw.memory + record.tensors[0].bytes.offset, 90, 1));
	EXPECT_TRUE(has_pattern(self->raw.memory + record.tensors[1].bytes.offset, 50, 2));
	EXPECT_EQ(NPUQ_EVIDENCE_EXACT, record.tensors[0].evidence);
	EXPECT_EQ(NPUQ_EVIDENCE_MISSING, record.tensors[2].evidence);
	ack.flags = 0;
	EXPECT_EQ(0, raw_call(&self->raw, NPUQ_IOCTL_RECORD_ACK, &ack));
	EXPECT_EQ(0, status_of(self->group).records_pending);
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(abi, an_administrator_triggers_on_another_member)
{
	struct npuq_ioc_trigger trigger = { .member = npuq_group_member(self->group) };

	EXPECT_EQ(1, raw_call(&self->raw, NPUQ_IOCTL_TRIGGER, &trigger));
	trigger.member += 100;
	EXPECT_EQ(-ESRCH, raw_call(&self->raw, NPUQ_IOCTL_TRIGGER, &trigger));
	EXPECT_EQ(1, status_of(self->group).records_pending);
}

TEST_F(abi, the_librarys_own_descriptor_takes_commands)
{
	struct npuq_ioc_mbuf mbuf = {};
	struct raw borrowed = self->raw;

	borrowed.fd = npuq_group_device_fd(self->group);
	send_number(self->group, self->queue, 9);
	ASSERT_EQ(1, raw_batch(&borrowed, NPUQ_IOCTL_DEQUEUE, stats_of(self->queue).id, &mbuf, 1));
	EXPECT_EQ(9, number_in(npuq_mbuf_from_handle(self->group, mbuf.handle)));
}

TEST_F(abi, closing_on_the_librarys_descriptor_leaves_the_librarys_hold)
{
	struct npuq_queue *queue = open_queue(self->group, "own", .use = NPUQ_EXCLUSIVE_WRITER);
	struct npuq_ioc_queue_close request = { stats_of(queue).id };
	struct raw borrowed = self->raw;

	borrowed.fd = npuq_group_device_fd(self->group);
	EXPECT_EQ(-EBADF, raw_call(&borrowed, NPUQ_IOCTL_QUEUE_CLOSE, &request));
	ASSERT_EQ(request.queue, raw_queue_open(&borrowed, "own", 0));
	EXPECT_EQ(0, raw_call(&borrowed, NPUQ_IOCTL_QUEUE_CLOSE, &request));
	EXPECT_EQ(-EBUSY, npuq_queue_remove(self->group, "own"));
	EXPECT_EQ(npuq_group_member(self->group), stats_of(queue).producers.exclusive);

	ASSERT_EQ(request.queue, raw_queue_open(&borrowed, "own", 0));
	close_queue(queue);
	EXPECT_EQ(-EBUSY, npuq_queue_remove(self->group, "own"));
	EXPECT_EQ(0, raw_call(&borrowed, NPUQ_IOCTL_QUEUE_CLOSE, &request));
	EXPECT_EQ(0, npuq_queue_remove(self->group, "own"));
}

TEST_F(abi, a_queue_has_statistics)
{
	struct npuq_ioc_queue_stats stats = { self->id };
	struct npuq_ioc_mbuf mbuf = {};

	EXPECT_EQ(-ENODATA, DEQUEUE(&mbuf, 1));
	for (int i = 0; i < 3; i++)
		send_number(self->group, self->queue, i);
	ASSERT_EQ(1, DEQUEUE(&mbuf, 1));
	ASSERT_EQ(0, raw_call(&self->raw, NPUQ_IOCTL_QUEUE_STATS, &stats));
	EXPECT_EQ(4, stats.depth);
	EXPECT_EQ(2, stats.length);
	EXPECT_EQ(3, stats.enqueued);
	EXPECT_EQ(1, stats.dequeued);
	EXPECT_EQ(1, stats.producers.members);
	EXPECT_EQ(1, stats.consumers.blocked);
	stats.queue++;
	EXPECT_EQ(-EBADF, raw_call(&self->raw, NPUQ_IOCTL_QUEUE_STATS, &stats));
}

TEST_F(abi, a_queue_that_nobody_has_open_is_removed_with_its_messages)
{
	struct npuq_ioc_queue_remove request = { "q" };

	send_number(self->group, self->queue, 1);
	close_queue(self->queue);
	EXPECT_EQ(-EBUSY, raw_call(&self->raw, NPUQ_IOCTL_QUEUE_REMOVE, &request));
	must(raw_call(&self->raw, NPUQ_IOCTL_QUEUE_CLOSE,
		      &(struct npuq_ioc_queue_close){ self->id }));
	EXPECT_EQ(0, raw_call(&self->raw, NPUQ_IOCTL_QUEUE_REMOVE, &request));
	EXPECT_TRUE(is_empty(self->group));
	EXPECT_EQ(-ENOENT, raw_call(&self->raw, NPUQ_IOCTL_QUEUE_REMOVE, &request));
	request = (struct npuq_ioc_queue_remove){ NPUQ_RESERVED_PREFIX };
	EXPECT_EQ(-EPERM, raw_call(&self->raw, NPUQ_IOCTL_QUEUE_REMOVE, &request));
	memset(request.name, 'x', sizeof(request.name));
	EXPECT_EQ(-ENAMETOOLONG, raw_call(&self->raw, NPUQ_IOCTL_QUEUE_REMOVE, &request));
}

TEST_F(abi, an_end_of_stream_that_another_took_is_given_once_here_too)
{
	int readable = must(raw_watch(&self->raw, NPUQ_EVENT_READABLE(self->id), 0));
	struct npuq_mbuf *end = new_mbuf(self->group, 0);
	struct npuq_ioc_mbuf mbufs[2] = {};

	must(npuq_flow_set(end, &(struct npuq_flow){ .flags = NPUQ_FLOW_EOS }));
	must(npuq_enqueue(self->queue, end, 0));
	must(npuq_dequeue(self->queue, 0, &end));
	ASSERT_EQ(self->id, raw_queue_open(&self->raw, "q", 0));
	EXPECT_TRUE(polls_readable(readable, 0));
	ASSERT_EQ(1, DEQUEUE(mbufs, 2));
	EXPECT_EQ(NPUQ_FLOW_EOS, head_of(&self->raw, mbufs)->flow_flags);
	EXPECT_FALSE(polls_readable(readable, 0));
	close(readable);
}

TEST_F(abi, a_default_queue_is_full_at_its_share_until_memory_is_freed)
{
	uint32_t id = must(raw_queue_open(&self->raw, "default", 0));
	int watch = must(raw_watch(&self->raw, NPUQ_EVENT_WRITABLE(id), 0));
	struct npuq_ioc_mbuf scratch = { .size = 700 * KIB }, frames[4];
	struct pollfd sleeper = { watch, POLLIN };
	struct child child;

	for (size_t i = 0; i < ARRAY_SIZE(frames); i++)
		frames[i] = (struct npuq_ioc_mbuf){ .size = 40 * KIB };
	ASSERT_EQ(1, ALLOC(&scratch, 1));
	ASSERT_EQ(4, ALLOC(frames, 4));
	ASSERT_EQ(2, raw_batch(&self->raw, NPUQ_IOCTL_ENQUEUE, id, frames, 4));
	EXPECT_EQ(-ENOSPC, raw_batch(&self->raw, NPUQ_IOCTL_ENQUEUE, id, frames + 2, 2));
	child = fork_child();
	if (!child.pid)
		_exit(poll(&sleeper, 1, -1));
	wait_until_asleep(child.pid);
	ASSERT_EQ(1, FREE(&scratch, 1));
	EXPECT_EQ(1, wait_child(child));
	EXPECT_EQ(2, raw_batch(&self->raw, NPUQ_IOCTL_ENQUEUE, id, frames + 2, 2));
	close(watch);
}

TEST_F(abi, a_removed_group_gives_what_it_has_and_takes_nothing)
{
	int watch = must(raw_watch(&self->raw, NPUQ_EVENT_RECORDS, 0));
	struct npuq_ioc_mbuf mbuf = {}, large = { .size = MIB };
	struct npuq_record record;
	struct npuq_ioc_record_read request = { (uintptr_t)&record, sizeof(record) };

	send_number(self->group, self->queue, 1);
	ASSERT_EQ(0, npuq_group_remove(NULL));
	EXPECT_TRUE(polls_readable(watch, 0));
	EXPECT_EQ(1, DEQUEUE(&mbuf, 1));
	EXPECT_EQ(-EIDRM, ENQUEUE(&mbuf, 1));
	EXPECT_EQ(-EIDRM, DEQUEUE(&mbuf, 1));
	EXPECT_EQ(-EIDRM, ALLOC(&large, 1));
	EXPECT_EQ(-EIDRM, raw_call(&self->raw, NPUQ_IOCTL_RECORD_READ, &request));
	close(watch);
}

TEST_HARNESS_MAIN
