// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded
/* npuq trace on real programs, and npuq top in a real terminal. */
#include <fnmatch.h>
#include <signal.h>

#include <kselftest_harness.h>

#include "profile/trace_helpers.h"

#define IMAGES 20
#define PIXELS 784

#define tmux(...)                                                                                \
	run_program((const char *const[]){ "tmux", "-u", "-f", "/dev/null", "-S", tmux_socket(), \
					   __VA_ARGS__, NULL })

FIXTURE(command)
{
	struct npuq_group *group;
	const char *out;
	bool has_terminal;
};

static const char *tmux_socket(void)
{
	return scratch_path("tmux");
}

FIXTURE_SETUP(command)
{
	self->group = create_group(MIB);
	self->out = scratch_path("trace.json");
}

FIXTURE_TEARDOWN(command)
{
	if (self->has_terminal)
		tmux("kill-server");
	end_test();
}

TEST_F(command, one_image_is_followed_through_the_demo)
{
	static uint8_t data[16 + IMAGES * PIXELS];
	const char *group = unique_group_name();
	struct run_result result;
	json_t *events;

	for (int i = 0; i < 4; i++)
		must(npuq_file_save(textf("%s/%s-%s-ubyte.gz", scratch_folder(),
					  i & 1 ? "train" : "t10k",
					  i & 2 ? "images-idx3" : "labels-idx1"),
				    0, data, sizeof(data)));
	setenv("DEMO_GROUP", group, 1);
	result = run_npuq("trace", "-g", group, "-o", self->out, "--", "sh",
			  "tools/examples/demo.sh", scratch_folder(), scratch_folder(),
			  textf("%d", IMAGES));
	ASSERT_EQ(0, result.status) TH_LOG("%s", result.err);
	EXPECT_EQ(0, fnmatch("* 0 lost, 1 trigger\n*  20 *  normalise, RealDiv, in preprocess\n*",
			     result.out, 0));
	events = read_trace(self->out);
	EXPECT_STREQ(
		"enqueue raw > dequeue raw > normalise > enqueue normalised > dequeue normalised > dense > best_class > enqueue results > dequeue results",
		follow_arrows(events, event_named(events, "enqueue raw", 3)));
	EXPECT_STREQ(
		"enqueue raw > dequeue raw > normalise > enqueue normalised > dequeue normalised > dense",
		follow_arrows(events, event_named(events, "enqueue raw", IMAGES / 2 - 1)));
	EXPECT_EQ(IMAGES / 2,
		  event_number(event_named(events, "trigger: death", 0), "transaction_id"));
	EXPECT_NE(event_number(event_named(events, "enqueue raw", 3), "pid"),
		  event_number(event_named(events, "normalise", 3), "pid"));
	EXPECT_NE(event_number(event_named(events, "dense", 3), "pid"),
		  event_number(event_named(events, "normalise", 3), "pid"));
}

TEST_F(command, trace_writes_its_file_on_a_signal)
{
	struct npuq_queue *queue = open_queue(self->group, "q");
	struct child child = fork_child();

	if (!child.pid) {
		require(freopen("/dev/null", "w", stdout));
		_exit(execlp("npuq", "npuq", "trace", "-o", self->out, NULL));
	}
	wait_until(status_of(self->group).tracer);
	EXPECT_HAS(run_npuq("trace", "-o", self->out).err, "is tracing group");
	send_number(self->group, queue, 0);
	kill(child.pid, SIGINT);
	EXPECT_EQ(0, wait_child(child));
	EXPECT_EQ(1, count_events(read_trace(self->out), "enqueue q"));
}

TEST_F(command, trace_ends_by_itself_and_reports_failures)
{
	EXPECT_EQ(0, run_npuq("trace", "-o", self->out, "--duration", "30ms").status);
	EXPECT_EQ(0, run_npuq("trace", "show", self->out).status);
	EXPECT_EQ(1, run_npuq("trace", "-o", self->out, "--", "false").status);
	EXPECT_EQ(1, run_npuq("trace", "-o", self->out, "--", "no-such-program").status);
	EXPECT_EQ(0, run_npuq("trace", "show", self->out).status);
	/* These would run for ever if they started. */
	EXPECT_EQ(1, run_npuq("trace", "-o", scratch_path("no/folder")).status);
	EXPECT_EQ(1, run_npuq("trace", "-o", self->out, "-g", unique_group_name()).status);
	EXPECT_EQ(2, run_npuq("trace", "merge").status);
}

static struct child start_traffic(void)
{
	struct child child = fork_child();
	struct npuq_group *group;
	struct npuq_queue *queue;

	if (child.pid) {
		hear(child);
		return child;
	}
	group = join_group();
	queue = open_queue(group, "busy");
	tell(child, 0);
	for (;; sleep_ns(MS)) {
		send_number(group, queue, 0);
		receive_number(queue);
	}
}

TEST_F(command, top_gives_rates_as_json)
{
	json_t *queue, *rates;

	start_traffic();
	queue = json_array_get(
		json_object_get(lasting_json(run_npuq("top", "--json", "-n1", "-i500ms").out),
				"queues"),
		0);
	rates = json_object_get(queue, "per_second");
	EXPECT_GT(json_real_value(json_object_get(rates, "enqueued")), 1);
	EXPECT_LT(json_real_value(json_object_get(rates, "dequeued")), 1100);
}

static bool screen_shows(const char *pattern)
{
	const char *screen = "";

	for (int64_t deadline = now_ns() + PATIENCE / 4; now_ns() < deadline; sleep_ns(20 * MS)) {
		screen = tmux("capture-pane", "-p").out;
		if (!fnmatch(pattern, screen, FNM_NOESCAPE))
			return true;
	}
	fputs(screen, stderr);
	return false;
}

TEST_F_TIMEOUT(command, top_in_a_terminal, 60)
{
	static const char session[] =
		"echo before; old=$(stty -g); LC_ALL=C.UTF-8 npuq top -i 100ms; echo \"status $?\";"
		"test \"$old\" = \"$(stty -g)\" && echo restored; read line; trap : INT; npuq top -i 1h; echo \"again $?\"; sleep 60";
	struct npuq_queue *queue = open_queue(self->group, "\303\251\033[2J\xff", .depth = 1);

	start_traffic();
	new_mbuf(self->group, 300 * KIB);
	self->has_terminal = true;
	ASSERT_EQ(0,
		  tmux("new-session", "-d", "-x", "100", "-y", "30", "sh", "-c", session).status);
	EXPECT_TRUE(screen_shows(
		"group *  \303\251\\x1b[[]2J\\xff\n* [1-9]* busy\n*   300K  *q quits*"));

	send_number(self->group, queue, 0);
	must(npuq_trigger(self->group, NULL));
	EXPECT_TRUE(screen_shows(
		"*records: 1 pending*STUCK: queue '*': full; it has had no consumer yet\n*[[]##########]*"));

	tmux("resize-window", "-x", "40", "-y", "6");
	EXPECT_TRUE(screen_shows("group *arrows and space scroll\n"));
	tmux("send-keys", "Space", "Space", "Space", "Space", "Space", "Space");
	EXPECT_TRUE(screen_shows("[!g]*operator*scroll\n"));

	tmux("resize-window", "-x", "100", "-y", "30");
	tmux("send-keys", "q");
	EXPECT_TRUE(screen_shows("*before\n*status 0\nrestored\n*"));

	tmux("send-keys", "Enter");
	EXPECT_TRUE(screen_shows("*q quits*"));
	tmux("send-keys", "C-c");
	EXPECT_TRUE(screen_shows("*again 0\n*"));
}

TEST_F(command, top_takes_no_name_for_a_heading)
{
	const char *screen;

	open_queue(self->group, "CHANNEL_1");
	self->has_terminal = true;
	ASSERT_EQ(0, tmux("new-session", "-d", "-x", "100", "npuq", "top", "-i", "1h").status);
	ASSERT_TRUE(screen_shows("*CHANNEL_1*q quits*"));
	screen = tmux("capture-pane", "-p", "-e").out;
	/* Reverse video begins at each heading, and ends before the row below it. */
	EXPECT_EQ(0, fnmatch("*\033[[]7m*QUEUE*\033[[]0m*CHANNEL_1*\033[[]7m*NAME*", screen, 0))
	TH_LOG("%s", screen);
}

TEST_HARNESS_MAIN
