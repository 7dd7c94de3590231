// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "queue/group_helpers.h"
#include "random_calls.h"
#include "scribble.h"
#include "tests/vm/test_driver.h"

#define MAX_ELEMENTS 4

static uint64_t below(struct caller *caller, uint64_t limit)
{
	return next_random(&caller->seed) % limit;
}

static uint64_t *any_handle(struct caller *caller)
{
	return &caller->handles[below(caller, KNOWN_HANDLES)];
}

static void sometimes_spoil(struct caller *caller, void *data, size_t size)
{
	uint64_t number = awkward_number(&caller->seed, caller->raw.map_size);
	size_t width = 4 << below(caller, 2);

	if (!below(caller, 8))
		memcpy((char *)data + below(caller, size / width) * width, &number, width);
}

static bool is_known_error(int error)
{
	static const int errors[] = {
		E2BIG,	      EALREADY, EBADF,	 EBUSY,	    EEXIST, EFAULT, EINVAL,  EMSGSIZE,
		ENAMETOOLONG, ENFILE,	ENOBUFS, ENODATA,   ENOENT, ENOLCK, ENOSPC,  ENOTTY,
		EPERM,	      EPROTO,	ESRCH,	 ESHUTDOWN, ESTALE, EXDEV,  EISCONN, EOWNERDEAD
	};

	for (size_t i = 0; i < sizeof(errors) / sizeof(errors[0]); i++)
		if (error == errors[i])
			return true;
	return false;
}

static int call(struct caller *caller, unsigned int command, void *argument)
{
	bool has_output = command == NPUQ_IOCTL_RECORD_READ || command == NPUQ_IOCTL_MBUF_ALLOC ||
			  command == NPUQ_IOCTL_MBUF_INFO || command == NPUQ_IOCTL_DEQUEUE ||
			  command == NPUQ_IOCTL_LEASE;
	uint64_t output = has_output ? *(uint64_t *)argument : 0;
	struct raw *raw = &caller->raw;
	int result;

	sometimes_spoil(caller, argument, _IOC_SIZE(command));
	/* An address to write to is right or unmapped: half of one might lead to our stack. */
	if (has_output && *(uint64_t *)argument != output)
		*(uint64_t *)argument = below(caller, 2) ? ~0ULL : 8;
	if (!below(caller, 32))
		command -= below(caller, _IOC_SIZE(command) + 1) << _IOC_SIZESHIFT;
	result = below(caller, 2) ? raw_call(raw, command, argument) :
				    raw_ioctl(raw, command, argument);
	/* A scribble may mark the group as removed. */
	if (result < 0 && !is_known_error(-result) && !(caller->scribbled && result == -EIDRM))
		give_up(__FILE__, __LINE__, textf("operation %u", _IOC_NR(command)), result);
	__atomic_add_fetch(&caller->counts->calls, 1, __ATOMIC_RELAXED);
	__atomic_add_fetch(&caller->counts->successes[_IOC_NR(command)], result >= 0,
			   __ATOMIC_RELAXED);
	return result;
}

static void call_batch(struct caller *caller, unsigned int command)
{
	/* A spoiled count or stride must still lead the kernel to nothing else of ours. */
	static __thread struct npuq_ioc_mbuf mbufs[NPUQ_MAX_BATCH];
	struct npuq_ioc_batch batch = { (uintptr_t)mbufs, 1 + below(caller, MAX_ELEMENTS),
					sizeof(*mbufs), below(caller, KNOWN_QUEUES) };
	int done;

	for (uint32_t i = 0; i < batch.count; i++) {
		mbufs[i] = (struct npuq_ioc_mbuf){ .handle = *any_handle(caller),
						   .size = below(caller, 1 << below(caller, 19)) };
		sometimes_spoil(caller, &mbufs[i], sizeof(*mbufs));
	}
	done = call(caller, command, &batch);
	if (command == NPUQ_IOCTL_MBUF_ALLOC || command == NPUQ_IOCTL_DEQUEUE)
		for (int i = 0; i < done && i < MAX_ELEMENTS; i++)
			*any_handle(caller) = mbufs[i].next ?: mbufs[i].handle;
}

static void work_on_lease(struct caller *caller)
{
	static __thread struct npuq_ioc_mbuf mbufs[NPUQ_MAX_BATCH];
	uint32_t queue = below(caller, KNOWN_QUEUES);
	struct npuq_ioc_batch batch = { (uintptr_t)mbufs, 1, sizeof(*mbufs), queue }, copy = batch;
	struct npuq_ioc_queue_remove failed = {};

	call(caller, NPUQ_IOCTL_QUEUE_OPEN,
	     &(struct npuq_ioc_queue_open){ { (char)('0' + queue) } });
	*mbufs = (struct npuq_ioc_mbuf){ .size = 8 };
	if (raw_ioctl(&caller->raw, NPUQ_IOCTL_MBUF_ALLOC, &batch) == 1)
		raw_ioctl(&caller->raw, NPUQ_IOCTL_ENQUEUE, &batch);
	call(caller, NPUQ_IOCTL_LEASE_CONFIGURE,
	     &(struct npuq_ioc_lease_configure){ queue, below(caller, 3), below(caller, 2) });
	*mbufs = (struct npuq_ioc_mbuf){ *any_handle(caller) };
	call(caller, NPUQ_IOCTL_LEASE, &copy);
	switch (below(caller, 4)) {
	case 0:
		*mbufs = (struct npuq_ioc_mbuf){ below(caller, 2) * *any_handle(caller),
						 .lease = mbufs->handle };
		call(caller, NPUQ_IOCTL_LEASE_FINISH, &batch);
		break;
	case 1:
		call(caller, NPUQ_IOCTL_LEASE_GIVE_BACK, &batch);
		break;
	case 2:
		call(caller, NPUQ_IOCTL_LEASE_FAIL, &(struct npuq_ioc_lease_fail){ mbufs->handle });
		break;
	default:
		*any_handle(caller) = mbufs->handle;
	}
	call(caller, NPUQ_IOCTL_QUEUE_STATS, &(struct npuq_ioc_queue_stats){ queue });
	snprintf(failed.name, sizeof(failed.name), "%u" NPUQ_FAILED_SUFFIX, queue);
	call(caller, NPUQ_IOCTL_QUEUE_REMOVE, &failed);
}

static void trigger(struct caller *caller)
{
	struct npuq_ioc_tensor tensors[MAX_ELEMENTS] = {};
	struct npuq_ioc_trigger request = { .run = below(caller, 3),
					    .op_serial = below(caller, 3),
					    .tensors = (uintptr_t)tensors,
					    .tensor_count = below(caller, MAX_ELEMENTS),
					    .tensor_stride = sizeof(*tensors),
					    .flags = below(caller, 2),
					    .model = *any_handle(caller) };

	for (uint32_t i = 0; i < request.tensor_count; i++) {
		tensors[i].source = below(caller, NPUQ_SOURCE_SNAPSHOT + 1);
		tensors[i].size = below(caller, 8);
		if (tensors[i].source == NPUQ_SOURCE_ADDRESS)
			tensors[i].offset = (uintptr_t)&request;
		else if (tensors[i].source != NPUQ_SOURCE_NONE)
			tensors[i].handle = *any_handle(caller);
		sometimes_spoil(caller, &tensors[i], offsetof(struct npuq_ioc_tensor, device));
	}
	if (!below(caller, 4))
		request = (struct npuq_ioc_trigger){ .member = caller->raw.member };
	sometimes_spoil(caller, &request, offsetof(struct npuq_ioc_trigger, op_name));
	sometimes_spoil(caller, &request.flags, 2 * sizeof(uint64_t));
	call(caller, NPUQ_IOCTL_TRIGGER, &request);
}

/* x86-64 has its slabs and stacks in this range. Above it are small negative numbers. */
bool has_kernel_address(const void *bytes, size_t size)
{
	const uint64_t *words = bytes;

	for (size_t i = 0; i < size / sizeof(*words); i++)
		if (words[i] >= 0xff11000000000000 && words[i] < 0xffffea0000000000)
			return true;
	return false;
}

static void collect(struct caller *caller)
{
	struct npuq_ioc_record_read read = { (uintptr_t)&caller->record, sizeof(caller->record) };

	call(caller, NPUQ_IOCTL_RECORD_READ, &read);
	require(caller->scribbled || !has_kernel_address(&caller->record, sizeof(caller->record)));
	call(caller, NPUQ_IOCTL_RECORD_ACK,
	     &(struct npuq_ioc_record_ack){ caller->record.id, !below(caller, 4) });
}

static void watch(struct caller *caller)
{
	struct npuq_ioc_watch request = { below(caller, NPUQ_EVENT_READABLE(KNOWN_QUEUES)),
					  below(caller, 2) };
	int fd = call(caller, NPUQ_IOCTL_WATCH, &request);
	uint64_t ready;

	if (fd >= 0) {
		polls_readable(fd, 0);
		require(read(fd, &ready, sizeof(ready)) == sizeof(ready) && !close(fd));
	}
	call(caller, NPUQ_IOCTL_WAKE, &(struct npuq_ioc_wake){ request.event });
}

static void reopen_queue(struct caller *caller)
{
	struct npuq_ioc_queue_open request = { { (char)('0' + below(caller, KNOWN_QUEUES)) } };

	if (!below(caller, 4))
		call(caller, NPUQ_IOCTL_QUEUE_CLOSE,
		     &(struct npuq_ioc_queue_close){ request.name[0] - '0' });
	sometimes_spoil(caller, &request.flags, 3 * sizeof(uint64_t));
	call(caller, NPUQ_IOCTL_QUEUE_OPEN, &request);
}

static void use_driver(struct caller *caller)
{
	struct test_driver_fault fault = { 0, below(caller, 2), below(caller, 3), 1, 2 };

	call(caller, NPUQ_IOCTL_STREAM,
	     &(struct npuq_ioc_stream){ 0, fault.stream, !below(caller, 4) });
	ioctl(caller->driver, below(caller, 4) ? TEST_DRIVER_FAULT : TEST_DRIVER_OVERFLOW, &fault);
	if (!ioctl(caller->driver, TEST_DRIVER_START_DMA, *any_handle(caller)))
		ioctl(caller->driver,
		      below(caller, 2) ? TEST_DRIVER_END_DMA : TEST_DRIVER_END_DMA_ATOMIC);
}

void call_at_random(struct caller *caller)
{
	static const unsigned int batches[] = { NPUQ_IOCTL_MBUF_ALLOC, NPUQ_IOCTL_MBUF_FREE,
						NPUQ_IOCTL_MBUF_INFO, NPUQ_IOCTL_ENQUEUE,
						NPUQ_IOCTL_DEQUEUE };
	static void (*const others[])(struct caller *) = {
		trigger, collect, watch, reopen_queue, use_driver, work_on_lease
	};

	if (!below(caller, 32))
		call(caller, NPUQ_IOCTL_GROUP_STATUS, &(struct npuq_ioc_group_status){});
	else if (below(caller, 3))
		call_batch(caller, batches[below(caller, sizeof(batches) / sizeof(batches[0]))]);
	else
		others[below(caller, sizeof(others) / sizeof(others[0]))](caller);
}
