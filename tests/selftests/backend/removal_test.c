// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* What is left to the members of a group that is removed, or whose files are deleted. */
#include <fcntl.h>
#include <signal.h>

#include <kselftest_harness.h>

#include "queue/group_helpers.h"

/* More than take an inotify instance. */
#define MANY_MEMBERS 12

FIXTURE(removal)
{
	struct npuq_group *group;
};

FIXTURE_VARIANT(removal)
{
	/* Which files are deleted; null for npuq_group_remove(). */
	const char *deleted;
};

FIXTURE_VARIANT_ADD(removal, by_name){ NULL };
FIXTURE_VARIANT_ADD(removal, of_the_folder){ "" };
FIXTURE_VARIANT_ADD(removal, of_the_memory){ "memory" };
FIXTURE_VARIANT_ADD(removal, of_the_fifos){ "fifo*" };

FIXTURE_SETUP(removal)
{
	self->group = create_group(MIB);
	if (variant->deleted && (uses_module(self->group) || !getenv("NPUQ_DIR"))) {
		end_test();
		SKIP(return, "needs the embedded back end, and $NPUQ_DIR");
	}
}

FIXTURE_TEARDOWN(removal)
{
	end_test();
}

static void take_away(const char *deleted)
{
	if (deleted)
		delete_group_files(getenv("NPUQ_GROUP"), deleted);
	else
		must(npuq_group_remove(NULL));
}

TEST_F(removal, no_queue_accepts_more_and_each_gives_what_it_has)
{
	struct npuq_queue *queues[] = {
		open_queue(self->group, "plain"),
		open_queue(self->group, "exclusive", .use = NPUQ_EXCLUSIVE_WRITER),
		open_queue(self->group, "dropping", .depth = 1, .policy = NPUQ_QUEUE_OVERWRITE),
	};
	struct npuq_mbuf *mbuf = numbered_mbuf(self->group, 2), *none;
	struct npuq_group *other = join_group();

	for (size_t i = 0; i < ARRAY_SIZE(queues); i++)
		send_number(self->group, queues[i], 1);
	EXPECT_FALSE(npuq_group_is_removed(other));
	take_away(variant->deleted);
	EXPECT_TRUE(npuq_group_is_removed(other));
	for (size_t i = 0; i < ARRAY_SIZE(queues); i++) {
		EXPECT_EQ(-EIDRM, npuq_enqueue(queues[i], mbuf, NPUQ_FOREVER));
		EXPECT_HAS(npuq_last_error(), "was removed");
		EXPECT_EQ(1, receive_number(queues[i]));
		EXPECT_EQ(-EIDRM, npuq_dequeue(queues[i], 0, &none));
	}
	EXPECT_EQ(-EIDRM, npuq_enqueue_at(queues[1], mbuf, 9, 0));
	EXPECT_EQ(-EIDRM, npuq_enqueue(open_queue(self->group, "later"), mbuf, 0));
	EXPECT_EQ(2, number_in(mbuf));
}

TEST_F(removal, pending_records_can_be_collected)
{
	struct npuq_collect_opts *opts = OPTS(npuq_collect_opts, .folder = scratch_folder());

	must(npuq_trigger(self->group, NULL));
	take_away(variant->deleted);
	EXPECT_EQ(0, npuq_collect(self->group, opts, NPUQ_FOREVER, NULL));
	EXPECT_EQ(-EIDRM, npuq_collect(self->group, opts, NPUQ_FOREVER, NULL));
}

TEST_F(removal, a_lone_producer_that_drops_learns_of_it)
{
	struct npuq_queue *queue =
		open_queue(self->group, "q", .depth = 1, .policy = NPUQ_QUEUE_OVERWRITE);

	take_away(variant->deleted);
	wait_until(npuq_enqueue(queue, new_mbuf(self->group, 8), 0) == -EIDRM);
}

TEST_F(removal, a_lone_consumer_that_polls_learns_of_it)
{
	struct npuq_queue *queue = open_queue(self->group, "q");
	struct npuq_mbuf *none;

	EXPECT_EQ(-EAGAIN, npuq_dequeue(queue, 0, &none));
	take_away(variant->deleted);
	wait_until(npuq_dequeue(queue, 0, &none) == -EIDRM);
}

TEST_F(removal, a_lone_sleeper_among_many_members_learns_of_it)
{
	struct npuq_mbuf *none;
	struct child sleeper;

	for (int i = 0; i < MANY_MEMBERS; i++)
		join_group();
	sleeper = fork_child();
	if (!sleeper.pid) {
		struct npuq_queue *queue = open_queue(join_group(), "q", .use = NPUQ_CONSUMER);

		tell(sleeper, 0);
		_exit(-npuq_dequeue(queue, NPUQ_FOREVER, &none));
	}
	hear(sleeper);
	wait_until_asleep(sleeper.pid);
	take_away(variant->deleted);
	EXPECT_EQ(EIDRM, wait_child(sleeper));
}

static struct child start(const char *const *argv)
{
	struct child child = fork_child();
	int log;

	if (child.pid)
		return child;
	log = open(scratch_path(argv[1]), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	require(dup2(log, STDOUT_FILENO) >= 0 && dup2(log, STDERR_FILENO) >= 0);
	execvp(argv[0], (char *const *)argv);
	_exit(127);
}

#define start_npuq(...) start((const char *const[]){ "npuq", __VA_ARGS__, NULL })

/* Returns once each of the commands below has done its work in @group. */
static void use_commands(struct npuq_group *group, const char *queue_for_top, int number)
{
	struct npuq_queue *queue = open_queue(group, "in");

	open_queue(group, queue_for_top);
	send_number(group, queue, 'x');
	must(npuq_trigger(group, NULL));
	wait_until(*text_of_file(scratch_path(textf("out/%012d.bin", number))) == 'x');
	wait_until(!status_of(group).records_pending);
	wait_until(strstr(text_of_file(scratch_path("top")), queue_for_top));
}

TEST_F(removal, commands_move_to_the_next_group_of_the_name)
{
	struct child commands[] = {
		start_npuq("route", "in", "out", "--size=1M"),
		start_npuq("recv", "out", "--size=1M", "--out", scratch_path("out")),
		start_npuq("collect", "--out", scratch_path("dumps")),
		start_npuq("top", "--json", "--interval=50ms"),
	};
	struct npuq_group *next;

	use_commands(self->group, "first", 1);
	take_away(variant->deleted);
	must(npuq_group_open(NULL, OPTS(npuq_group_opts, .size = MIB), &next));
	use_commands(join_group(), "second", 2);
	npuq_group_close(next);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		kill(commands[i].pid, SIGTERM);
		EXPECT_EQ(0, wait_child(commands[i]));
	}
}

TEST_HARNESS_MAIN
