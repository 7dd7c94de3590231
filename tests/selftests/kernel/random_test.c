// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: kernel
/*
 * Seeded sequences of calls from two members, while a third thread scribbles on their group. The
 * guest's runner fails on anything that the kernel reports.
 */
#include <fcntl.h>
#include <pthread.h>
#include <sys/ioctl.h>

#include <kselftest_harness.h>

#include "guest.h"
#include "queue/group_helpers.h"
#include "random_calls.h"
#include "scribble.h"
#include "tests/vm/test_driver.h"

#define STEPS 300
#define QUICK_ROUNDS 2
#define DEEP_ROUNDS (in_debug_guest() ? 25 : 100)
#define SECONDS 1500

struct round {
	struct npuq_group *group;
	struct caller callers[2];
	uint64_t seed;
};

FIXTURE(random)
{
	struct npuq_group *bystander;
};

FIXTURE_VARIANT(random)
{
	bool scribbles;
};

FIXTURE_VARIANT_ADD(random, sound){ false };
FIXTURE_VARIANT_ADD(random, scribbled){ true };

FIXTURE_SETUP(random)
{
	ONLY_IN_A_GUEST();
	self->bystander = create_group(MIB);
}

FIXTURE_TEARDOWN(random)
{
	end_test();
}

/* Gives the first caller what only the library can make: chains, copies and open operators. */
static void furnish(struct npuq_group *group, uint64_t *handles)
{
	struct npuq_queue *queues[KNOWN_QUEUES] = {
		open_queue(group, "0", .depth = 64),
		open_queue(group, "1", .depth = 2, .policy = NPUQ_QUEUE_OVERWRITE),
		open_queue(group, "2", .max_age_ns = 1, .policy = NPUQ_QUEUE_CUSTOM_IDS),
		open_queue(group, "3", .use = NPUQ_EXCLUSIVE_WRITER),
	};
	struct npuq_run *runs[2];
	struct npuq_op op;

	must(npuq_run_open(group, NULL, NULL, &runs[0]));
	must(npuq_run_open(group, NULL, OPTS(npuq_run_opts, .deadline_ns = MS), &runs[1]));
	for (uint32_t i = 0; i < KNOWN_HANDLES; i++) {
		struct npuq_operand operand = { NPUQ_INPUT, new_mbuf(group, 64 << i % 4) };
		struct npuq_mbuf *copy;

		must(npuq_mbuf_ref(operand.mbuf, &copy));
		must(npuq_mbuf_append(copy, new_mbuf(group, 1)));
		must(npuq_enqueue(queues[i % 3], copy, 0));
		if (i < 4)
			must(npuq_op_begin(runs[i % 2], &(struct npuq_task){ i % 2, i / 2 },
					   &operand, 1, &op));
		handles[i] = npuq_mbuf_handle(operand.mbuf);
	}
}

static void *keep_calling(void *argument)
{
	struct caller *caller = argument;

	for (int step = 0; step < STEPS; step++)
		call_at_random(caller);
	return NULL;
}

/* Damage that lasts keeps pace with the calls, so that a slow kernel still meets a usable group. */
static void *keep_scribbling(void *argument)
{
	struct round *round = argument;
	uint64_t *calls = &round->callers[0].counts->calls, due = *calls;
	uint64_t interval = 1 << next_random(&round->seed) % 6;

	for (;;) {
		bool last = __atomic_load_n(calls, __ATOMIC_RELAXED) >= due;

		scribble(round->group, &round->seed, last);
		due += last ? interval : 0;
	}
	return NULL;
}

/* The first caller is the library's member. It dies at the end, with the scribbler at work. */
static _Noreturn void play(uint64_t seed, bool scribbles, struct counts *counts)
{
	static struct round round;
	struct caller *callers = round.callers;
	pthread_t second, scribbler;

	round.group = join_group();
	round.seed = seed;
	furnish(round.group, callers[0].handles);
	for (int i = 0; i < 2; i++) {
		raw_open(&callers[i].raw, getenv("NPUQ_GROUP"), has_uring_cmd());
		callers[i].raw.fd = i ? callers[i].raw.fd : npuq_group_device_fd(round.group);
		callers[i].raw.member = npuq_group_member(round.group);
		callers[i].seed = next_random(&round.seed);
		callers[i].counts = counts;
		callers[i].scribbled = scribbles;
		callers[i].driver = open(TEST_DRIVER_DEVICE, O_RDWR | O_CLOEXEC);
		require(!ioctl(callers[i].driver, TEST_DRIVER_ATTACH, callers[i].raw.fd));
	}
	require(!scribbles || !pthread_create(&scribbler, NULL, keep_scribbling, &round));
	require(!pthread_create(&second, NULL, keep_calling, &callers[1]));
	keep_calling(&callers[0]);
	require(!pthread_join(second, NULL));
	require(!raw_ioctl(&callers[1].raw, NPUQ_IOCTL_GROUP_LEAVE, NULL));
	require(scribbles || !has_kernel_address(callers[1].raw.memory, callers[1].raw.map_size));
	_exit(0);
}

static uint64_t rounds_for(bool scribbles)
{
	return (is_deep() ? DEEP_ROUNDS : QUICK_ROUNDS) * (scribbles ? 3ULL : 1);
}

TEST_F_TIMEOUT(random, calls_harm_neither_the_kernel_nor_another_group, SECONDS)
{
	struct npuq_mbuf *kept = patterned_mbuf(self->bystander, 512 * KIB, 1);
	struct counts *counts = shared_memory(sizeof(*counts));

	for (uint64_t seed = 1; seed <= rounds_for(variant->scribbles); seed++) {
		struct npuq_group *group = create_group(MIB);
		struct child child = fork_child();

		if (!child.pid)
			play(seed, variant->scribbles, counts);
		ASSERT_EQ(0, wait_child(child))
		TH_LOG("with seed %llu", (unsigned long long)seed);
		close_group(group);
		ASSERT_EQ(0, npuq_group_remove(getenv("NPUQ_GROUP")));
	}
	TH_LOG("%llu calls", (unsigned long long)counts->calls);
	/* The damage must not be such that every call is refused at the door. */
	for (size_t number = _IOC_NR(NPUQ_IOCTL_GROUP_STATUS); number < OPERATION_COUNT; number++) {
		if (number == _IOC_NR(NPUQ_IOCTL_GROUP_LEAVE) ||
		    number == _IOC_NR(NPUQ_IOCTL_GROUP_NEXT))
			continue;
		EXPECT_LT(0, counts->successes[number])
		TH_LOG("operation %zu never succeeded", number);
	}
	EXPECT_TRUE(has_pattern(npuq_mbuf_data(kept), 512 * KIB, 1));
	npuq_mbuf_free(kept);
	EXPECT_TRUE(is_empty(self->bystander));
}

TEST_HARNESS_MAIN
