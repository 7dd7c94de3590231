// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* Runs "A stage that loses nothing", as manual.mk takes it from queues.md. */
#include <signal.h>
#include <sys/param.h>

#include <kselftest_harness.h>

#include "manual/context.h"
#include "queue/group_helpers.h"

#define MESSAGES 8
#define DEPTH 2

void example_1(void);

struct npuq_group *group;
struct npuq_queue *input, *output;
struct npuq_mbuf *in, *out;
uint64_t position;

static volatile uint64_t *signals_handled;

struct npuq_mbuf *process(struct npuq_mbuf *message)
{
	return numbered_mbuf(group, number_in(message));
}

static void count_signal(int number)
{
	++*signals_handled;
}

static void cancel(int number)
{
	npuq_group_cancel(group);
}

static struct child start_stage(void)
{
	struct child child = fork_child();

	if (child.pid) {
		hear(child);
		return child;
	}
	group = join_group();
	require(!sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = count_signal }, NULL));
	require(!sigaction(SIGTERM, &(struct sigaction){ .sa_handler = cancel }, NULL));
	tell(child, 0);
	example_1();
	npuq_queue_close(input);
	npuq_queue_close(output);
	close_group(group);
	_exit(0);
}

static void interrupt(struct child stage)
{
	uint64_t before = *signals_handled;

	wait_until_asleep(stage.pid);
	require(!kill(stage.pid, SIGUSR1));
	wait_until(*signals_handled > before);
	wait_until_asleep(stage.pid);
}

FIXTURE(stage)
{
	struct npuq_group *group;
	struct npuq_queue *input, *output;
	struct child child;
};

FIXTURE_SETUP(stage)
{
	signals_handled = shared_memory(sizeof(*signals_handled));
	self->group = create_group(MIB);
	self->input = open_queue(self->group, "in");
	self->output = open_queue(self->group, "out", .depth = DEPTH);
	for (uint64_t number = 1; number <= MESSAGES; number++)
		send_number(self->group, self->input, number);
	self->child = start_stage();
}

FIXTURE_TEARDOWN(stage)
{
	end_test();
}

/* Once @number is the next to come out, waits until the stage has filled its output. */
#define await_output(number) \
	wait_until(stats_of(self->output).enqueued >= MIN((number)-1 + DEPTH, MESSAGES))

static bool has_nothing_left(FIXTURE_DATA(stage) * self)
{
	wait_until(!stats_of(self->input).length);
	require(!kill(self->child.pid, SIGTERM) && !wait_child(self->child));
	return stats_of(self->output).enqueued == MESSAGES && is_empty(self->group);
}

TEST_F(stage, signals_at_a_full_output_or_an_empty_input_lose_and_repeat_nothing)
{
	for (uint64_t number = 1; number <= MESSAGES; number++) {
		await_output(number);
		interrupt(self->child);
		ASSERT_EQ(number, receive_number(self->output));
	}
	EXPECT_TRUE(has_nothing_left(self));
}

TEST_F(stage, restarts_after_cancels_and_kills_lose_and_repeat_nothing)
{
	for (uint64_t number = 1; number <= MESSAGES; number++) {
		await_output(number);
		wait_until_asleep(self->child.pid);
		if (number % 2) {
			ASSERT_EQ(0, kill(self->child.pid, SIGTERM));
			ASSERT_EQ(0, wait_child(self->child));
		} else {
			kill_child(self->child);
		}
		ASSERT_EQ(number, receive_number(self->output));
		self->child = start_stage();
	}
	EXPECT_TRUE(has_nothing_left(self));
}

TEST_HARNESS_MAIN
