// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: kernel
/* Runs the programs of abi.md, as manual.mk takes them from there. */
#include <fcntl.h>
#include <unistd.h>

#include <kselftest_harness.h>

#include "kernel/raw.h"
#include "queue/group_helpers.h"

/* More than the receiver's ring has entries. */
#define MESSAGES 5

void example_1(void);
void example_2(void);

FIXTURE(abi)
{
	struct npuq_group *group;
};

FIXTURE_SETUP(abi)
{
	if (npuq_group_open("greetings", OPTS(npuq_group_opts, NPUQ_OPEN_NEW, .size = MIB),
			    &self->group))
		SKIP(return, "%s", npuq_last_error());
}

FIXTURE_TEARDOWN(abi)
{
	npuq_group_close(self->group);
	npuq_group_remove("greetings");
	end_test();
}

static struct child start(void (*example)(void), const char *output)
{
	struct child child = fork_child();

	if (child.pid)
		return child;
	require(freopen(output, "w", stdout));
	example();
	_exit(fflush(stdout));
}

TEST_F(abi, the_sender_reaches_the_library_and_does_not_count_as_a_death)
{
	struct npuq_mbuf *message;

	ASSERT_EQ(0, wait_child(start(example_1, "/dev/null")));
	ASSERT_EQ(0, npuq_dequeue(open_queue(self->group, "q"), 0, &message));
	ASSERT_EQ(5, npuq_mbuf_length(message));
	EXPECT_EQ(0, memcmp("hello", npuq_mbuf_data(message), 5));
	EXPECT_EQ(0, status_of(self->group).members_died);
}

TEST_F(abi, the_receiver_prints_each_message_until_the_group_is_removed)
{
	struct npuq_queue *queue = open_queue(self->group, "q");
	const char *output = scratch_path("output");
	struct child receiver;

	if (!has_uring_cmd())
		SKIP(return, "the module was built without uring_cmd");
	receiver = start(example_2, output);
	for (uint64_t sent = 1; sent <= MESSAGES; sent++) {
		ASSERT_EQ(0, wait_child(start(example_1, "/dev/null")));
		wait_until(stats_of(queue).dequeued == sent);
	}
	ASSERT_EQ(0, npuq_group_remove("greetings"));
	EXPECT_EQ(0, wait_child(receiver));
	EXPECT_STREQ("hello\nhello\nhello\nhello\nhello\n", text_of_file(output));
	EXPECT_EQ(0, status_of(self->group).members_died);
}

TEST_HARNESS_MAIN
