// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* npuq group, queue, send, recv, status, trigger and collect. */
#include <fcntl.h>
#include <glob.h>
#include <jansson.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/resource.h>

#include <kselftest_harness.h>

#include "dumpfile/dump_helpers.h"
#include "exception/trigger_helpers.h"
#include "model/dbg_helpers.h"

#define HOSTILE "a\"\\\033[2J\n\xff%s"

#define EXPECT_EXIT(expected, ...)                                       \
	do {                                                             \
		struct run_result ran = run_npuq(__VA_ARGS__);           \
		EXPECT_EQ(expected, ran.status) TH_LOG("%s", ran.err);   \
		EXPECT_EQ(!(expected), !*ran.err) TH_LOG("%s", ran.err); \
	} while (0)

GROUP_FIXTURE(command, MIB)

/* Lasts until the next call. */
static json_t *json_of(struct run_result result)
{
	static json_t *json;

	json_decref(json);
	json = json_loads(result.out, 0, NULL);
	require(!result.status && json);
	return json;
}

static json_int_t number_at(const json_t *object, const char *key)
{
	require(json_is_integer(json_object_get(object, key)));
	return json_integer_value(json_object_get(object, key));
}

static const char *text_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "(none)";
}

static json_t *first_of(const json_t *object, const char *key)
{
	return json_array_get(json_object_get(object, key), 0);
}

#define start_npuq(...) start_program((const char *const[]){ "npuq", __VA_ARGS__, NULL })

/* Its output goes to the scratch file "output". */
static struct child start_program(const char *const *argv)
{
	int output = open(scratch_path("output"), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
	struct child child = fork_child();

	if (child.pid) {
		close(output);
		return child;
	}
	dup2(output, STDOUT_FILENO);
	dup2(output, STDERR_FILENO);
	_exit(execvp(argv[0], (char *const *)argv));
}

#define EVENTUALLY(condition)                                                    \
	for (int64_t deadline = now_ns() + PATIENCE; !(condition); sleep_ns(MS)) \
	require(now_ns() < deadline)

static const char *received(int number)
{
	return scratch_path(textf("out/%012d.bin", number));
}

static void send_text(struct npuq_group *group, struct npuq_queue *queue, const char *text)
{
	struct npuq_mbuf *mbuf = new_mbuf(group, strlen(text));

	memcpy(npuq_mbuf_data(mbuf), text, npuq_mbuf_size(mbuf));
	must(npuq_enqueue(queue, mbuf, PATIENCE));
}

TEST_F(command, each_has_help_and_refuses_unknown_options)
{
	const char *names[] = { "group", "queue", "send", "recv", "status", "trigger", "collect" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		struct run_result result = run_npuq(names[i], "--help");

		EXPECT_EQ(0, result.status);
		EXPECT_HAS(result.out, textf("Usage: npuq %s", names[i]));
		EXPECT_EXIT(2, names[i], "--nonsense");
	}
}

TEST_F(command, wrong_usage_exits_with_2)
{
	EXPECT_EXIT(2, "group", "create");
	EXPECT_EXIT(2, "group", "create", "a", "b");
	EXPECT_EXIT(2, "group", "create", "a", "--size", "-1");
	EXPECT_EXIT(2, "group", "create", "a", "--mode", "999");
	EXPECT_EXIT(2, "queue", "create", "q", "--depth", "0");
	EXPECT_EXIT(2, "queue", "create", "q", "--depth", "65537");
	EXPECT_EXIT(2, "queue", "create", "q", "--max-age", "soon");
	EXPECT_EXIT(2, "send", "q");
	EXPECT_EXIT(2, "recv", "q");
	EXPECT_EXIT(2, "trigger", "me");
	EXPECT_EXIT(2, "status", "extra");
	EXPECT_EQ(-ENOENT, npuq_queue_remove(self->group, "q"));
}

TEST_F(command, groups_are_created_and_removed)
{
	const char *name = unique_group_name();
	json_t *json;

	EXPECT_EXIT(1, "status", "-g", name);
	EXPECT_EXIT(1, "collect", "--once", "-g", name);
	EXPECT_EXIT(0, "group", "create", name, "--size", "2M", "--mode", "660", "--max-mbufs",
		    "9");
	EXPECT_EXIT(1, "group", "create", name, "--size", "2M");
	json = json_of(run_npuq("status", "--json", "-g", name));
	EXPECT_STREQ(name, text_at(json, "group"));
	EXPECT_STREQ("0660", text_at(json, "mode"));
	EXPECT_EQ(2 * MIB, number_at(json, "size"));
	EXPECT_EQ(9, number_at(json, "max_mbufs"));
	EXPECT_EQ(NULL, first_of(json, "members"));
	EXPECT_EXIT(0, "group", "remove", name);
	EXPECT_EXIT(1, "group", "remove", name);
}

TEST_F(command, queues_are_created_and_removed)
{
	struct npuq_queue *queue;

	EXPECT_EXIT(0, "queue", "create", "q", "--depth", "3", "--overwrite", "--custom-ids",
		    "--max-age", "1.5s");
	EXPECT_EXIT(1, "queue", "create", "q");
	queue = open_queue(self->group, "q");
	EXPECT_EQ(3, stats_of(queue).depth);
	EXPECT_EQ(NPUQ_QUEUE_OVERWRITE | NPUQ_QUEUE_CUSTOM_IDS, stats_of(queue).policy);
	EXPECT_EQ(1500 * MS, stats_of(queue).max_age_ns);
	EXPECT_EXIT(1, "queue", "remove", "q");
	close_queue(queue);
	EXPECT_EXIT(0, "queue", "remove", "q");
	EXPECT_EXIT(1, "queue", "remove", "q");
}

TEST_F(command, files_arrive_whole_and_in_order)
{
	const char *name = unique_group_name(), *out = scratch_path("out");
	const char *large = textf("%0300000d", 7);

	EXPECT_EXIT(0, "send", "-g", name, "--size", "1M", "q", scratch_file("b", "first", 5),
		    scratch_file("empty", "", 0), scratch_file("a", large, strlen(large)));
	EXPECT_EQ(3, number_at(json_of(run_npuq("status", "--json", "-g", name)), "mbufs_in_use"));
	EXPECT_EXIT(0, "recv", "-g", name, "q", "--count", "2", "--out", out);
	EXPECT_EXIT(0, "recv", "-g", name, "q", "--count", "1", "--out", out);
	EXPECT_EQ(3, count_paths(scratch_path("out/*")));
	EXPECT_STREQ("first", text_of_file(received(1)));
	EXPECT_STREQ("", text_of_file(received(2)));
	EXPECT_EQ(0, strcmp(large, text_of_file(received(3))));
	EXPECT_EQ(0, number_at(json_of(run_npuq("status", "--json", "-g", name)), "mbufs_in_use"));
}

TEST_F(command, a_tensor_that_makes_no_npy_file_is_received_as_its_bytes)
{
	/* A type that numpy lacks, and a description of only part of the data. */
	const struct npuq_tensor_desc descs[] = { { NPUQ_DT_BF16, NPUQ_FORMAT_ND, { 1, { 2 } } },
						  { NPUQ_DT_UINT8, NPUQ_FORMAT_ND, { 1, { 3 } } } };
	struct npuq_queue *queue = open_queue(self->group, "q");

	for (int i = 0; i < 2; i++) {
		struct npuq_mbuf *mbuf = new_mbuf(self->group, 4);

		memcpy(npuq_mbuf_data(mbuf), (char[]){ 'a', 'b', 'c', 'd' }, 4);
		must(npuq_flow_set_tensor(mbuf, &descs[i]));
		must(npuq_enqueue(queue, mbuf, 0));
		EXPECT_EXIT(0, "recv", "q", "--count", "1", "--out", scratch_path("out"));
		EXPECT_STREQ("abcd", text_of_file(received(i + 1)));
	}
}

TEST_F(command, a_chain_is_received_as_one_file)
{
	struct npuq_mbuf *first = new_mbuf(self->group, 9), *second = new_mbuf(self->group, 2);

	memcpy(npuq_mbuf_data(first), "abcdefgh", 9);
	memcpy(npuq_mbuf_data(second), "z", 2);
	ASSERT_EQ(0, npuq_mbuf_set_length(first, 3));
	ASSERT_EQ(0, npuq_mbuf_append(first, second));
	ASSERT_EQ(0, npuq_enqueue(open_queue(self->group, "q"), first, 0));
	EXPECT_EXIT(0, "recv", "q", "-n", "1", "-o", scratch_path("out"));
	EXPECT_STREQ("abcz", text_of_file(received(1)));
}

TEST_F(command, send_checks_every_file_before_it_sends_one)
{
	const char *good = scratch_file("good", "x", 1);
	const char *wrong[] = { scratch_path("missing"), scratch_folder(),
				scratch_file("huge", textf("%0*d", (int)MIB + 1, 0), MIB + 1) };

	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++) {
		struct run_result result = run_npuq("send", "q", good, wrong[i]);

		EXPECT_EQ(1, result.status);
		EXPECT_HAS(result.err, wrong[i]);
	}
	EXPECT_EQ(0, stats_of(open_queue(self->group, "q")).enqueued);
	EXPECT_EQ(1, run_npuq("send", "typo", wrong[0]).status);
	EXPECT_EQ(-ENOENT, npuq_queue_remove(self->group, "typo"));
}

TEST_F(command, the_group_may_be_named_before_the_command)
{
	const char *name = textf("%s", getenv("NPUQ_GROUP"));

	setenv("NPUQ_GROUP", "another", true);
	EXPECT_HAS(run_npuq("-g", name, "status").out, name);
	EXPECT_EQ(2, run_npuq("--group", name).status);
}

TEST_F(command, a_timeout_says_how_far_it_got)
{
	const char *file = scratch_file("file", "x", 1);
	struct run_result result =
		run_npuq("send", "q", "--depth", "2", "--timeout", "10ms", file, file, file);

	EXPECT_EQ(1, result.status);
	EXPECT_HAS(result.err, "sent 2 of 3");
	result = run_npuq("recv", "q", "-n", "3", "--timeout", "10ms", "-o", scratch_path("out"));
	EXPECT_EQ(1, result.status);
	EXPECT_HAS(result.err, "2 received");
	EXPECT_TRUE(is_empty(self->group));
	EXPECT_EQ(0, status_of(self->group).members_died);
}

TEST_F(command, recv_leaves_in_the_queue_what_it_cannot_write)
{
	struct npuq_queue *queue = open_queue(self->group, "q");
	const char *out = scratch_path("out");
	struct child child;

	ASSERT_EQ(0, npuq_enqueue(queue, new_mbuf(self->group, 100 * KIB), 0));
	child = fork_child();
	if (!child.pid) {
		signal(SIGXFSZ, SIG_IGN);
		setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 50 * KIB, 50 * KIB });
		_exit(run_npuq("recv", "q", "-n", "1", "-o", out).status);
	}
	EXPECT_EQ(1, wait_child(child));
	EXPECT_EQ(1, stats_of(queue).length);
	EXPECT_EQ(0, count_paths(scratch_path("out/*")));
}

TEST_F(command, a_signal_fails_recv_only_short_of_its_count)
{
	struct npuq_queue *queue = open_queue(self->group, "q");
	struct child endless = start_npuq("recv", "q", "-o", scratch_path("out"));
	struct child counting = start_npuq("recv", "q", "-n", "5", "-o", scratch_path("out"));

	EVENTUALLY(stats_of(queue).consumers.blocked >= 2);
	kill(endless.pid, SIGTERM);
	kill(counting.pid, SIGINT);
	EXPECT_EQ(0, wait_child(endless));
	EXPECT_EQ(1, wait_child(counting));
	EXPECT_HAS(text_of_file(scratch_path("output")), "0 of 5");
	EXPECT_EQ(0, status_of(self->group).members_died);
}

TEST_F_TIMEOUT(command, recvs_at_once_write_each_message_once_and_in_order, 120)
{
	const char *folders[] = { "out", "out", "out", "other" };
	struct npuq_queue *queue = open_queue(self->group, "q");
	struct child children[ARRAY_SIZE(folders)];
	bool seen[501] = {};

	for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
		children[i] = start_npuq("recv", "q", "-o", scratch_path(folders[i]));
	EVENTUALLY(stats_of(queue).consumers.blocked >= ARRAY_SIZE(folders));
	for (int number = 1; number <= 500; number++)
		send_text(self->group, queue, textf("%d", number));
	EVENTUALLY(!stats_of(queue).length);
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		kill(children[i].pid, SIGTERM);
		ASSERT_EQ(0, wait_child(children[i]));
	}
	ASSERT_EQ(500, count_paths(scratch_path("*/*")));
	for (size_t i = 2; i < ARRAY_SIZE(folders); i++) {
		glob_t files = {};
		long last = 0;

		glob(textf("%s/*", scratch_path(folders[i])), 0, NULL, &files);
		for (size_t at = 0; at < files.gl_pathc; at++) {
			long number = strtol(text_of_file(files.gl_pathv[at]), NULL, 10);

			ASSERT_LT(last, number);
			ASSERT_FALSE(seen[number]);
			seen[number] = true;
			last = number;
		}
		globfree(&files);
	}
}

TEST_F(command, recv_passes_over_numbers_that_were_taken_while_it_waited)
{
	struct npuq_queue *queue = open_queue(self->group, "q");
	struct child child = start_npuq("recv", "q", "-n", "2", "-o", scratch_path("out"));
	int folder;

	send_text(self->group, queue, "first");
	EVENTUALLY(!stats_of(queue).length);
	/* An idle recv does not keep the folder to itself. */
	folder = open(scratch_path("out"), O_RDONLY | O_CLOEXEC);
	EVENTUALLY(!flock(folder, LOCK_EX | LOCK_NB));
	must(npuq_file_save(received(2), 0, "", 0));
	must(npuq_file_save(scratch_path("out/000000000003.npy"), 0, "", 0));
	close(folder);
	send_text(self->group, queue, "second");
	EXPECT_EQ(0, wait_child(child));
	EXPECT_STREQ("second", text_of_file(received(4)));
	EXPECT_EQ(4, count_paths(scratch_path("out/*")));
}

TEST_F(command, send_waits_for_room_in_a_deep_queue)
{
	struct npuq_queue *queue = open_queue(self->group, "q");
	struct child child;

	for (uint32_t left = stats_of(queue).depth; left; left--)
		send_text(self->group, queue, "old");
	child = start_npuq("send", "q", scratch_file("file", "x", 1));
	EVENTUALLY(stats_of(queue).producers.blocked);
	EXPECT_EXIT(0, "recv", "q", "-n", "257", "-o", scratch_path("out"));
	EXPECT_EQ(0, wait_child(child));
	EXPECT_STREQ("x", text_of_file(received(257)));
}

TEST_F(command, status_shows_who_holds_what)
{
	struct child child = start_inside_conv(0);
	struct run_result result;
	json_t *json, *member;

	send_text(self->group, open_queue(self->group, "images", .depth = 4), "12345");
	ASSERT_EQ(0, npuq_trigger(self->group, NULL));
	json = json_of(run_npuq("status", "--json"));
	EXPECT_EQ(3, number_at(json, "mbufs_in_use"));
	EXPECT_EQ(1, number_at(json, "records_pending"));
	EXPECT_STREQ(status_of(self->group).backend, text_at(json, "backend"));
	EXPECT_STREQ("images", text_at(first_of(json, "queues"), "name"));
	EXPECT_EQ(64, number_at(first_of(json, "queues"), "bytes"));
	member = json_array_get(json_object_get(json, "members"), 1);
	EXPECT_EQ(child.pid, number_at(member, "pid"));
	EXPECT_EQ(1, number_at(member, "open_operators"));
	EXPECT_EQ(2, number_at(member, "mbufs"));
	result = run_npuq("status");
	EXPECT_HAS(result.out, "3 of 1024 mbufs");
	EXPECT_HAS(result.out, "1 pending");
	EXPECT_HAS(result.out, "  images\n");
	EXPECT_HAS(result.out, textf(" %d ", child.pid));
}

static bool is_safe_to_print(struct run_result result)
{
	return (*result.out || *result.err) && !strpbrk(result.out, "\033\xff") &&
	       !strpbrk(result.err, "\033\xff");
}

TEST_F(command, hostile_names_stay_text)
{
	const char *out = scratch_path(HOSTILE);

	EXPECT_TRUE(is_safe_to_print(run_npuq("group", "create", HOSTILE)));
	EXPECT_TRUE(is_safe_to_print(run_npuq("queue", "remove", HOSTILE)));
	EXPECT_TRUE(is_safe_to_print(run_npuq("send", HOSTILE, HOSTILE)));
	EXPECT_EQ(0, run_npuq("queue", "create", HOSTILE).status);
	EXPECT_TRUE(is_safe_to_print(run_npuq("status")));
	EXPECT_HAS(text_at(first_of(json_of(run_npuq("status", "--json")), "queues"), "name"),
		   "a\"");
	ASSERT_EQ(0, npuq_trigger(self->group, OPTS(npuq_trigger_opts, .task.name = HOSTILE)));
	EXPECT_TRUE(is_safe_to_print(run_npuq("collect", "--once", "--out", out)));
	ASSERT_EQ(0, npuq_trigger(self->group, OPTS(npuq_trigger_opts, .task.name = HOSTILE)));
	EXPECT_HAS(text_at(json_of(run_npuq("collect", "--once", "--json", "-o", out)), "op_name"),
		   "a\"");
}

TEST_F(command, trigger_and_collect_dump_a_live_process)
{
	struct child child;
	json_t *json;

	EXPECT_EXIT(1, "trigger");
	start_inside_conv(0);
	child = start_inside_conv(0);
	EXPECT_EXIT(1, "trigger", textf("%d", getppid()));
	EXPECT_EXIT(0, "trigger", textf("%d", child.pid), "--error-code", "42");
	json = json_of(run_npuq("collect", "--once", "--json", "--out", scratch_folder()));
	EXPECT_STREQ("request", text_at(json, "cause"));
	EXPECT_STREQ("conv", text_at(json, "op_name"));
	EXPECT_EQ(child.pid, number_at(json, "pid"));
	EXPECT_EQ(42, number_at(json, "error_code"));
	EXPECT_HAS(run_npuq("dump", "show", text_at(json, "path")).out, "error code: 42");
	EXPECT_EQ(2, number_at(json_of(run_npuq("trigger", "--json")), "records"));
	EXPECT_EXIT(0, "trigger", "--member", textf("%u", npuq_group_member(self->group)));
	EXPECT_EQ(3, status_of(self->group).records_pending);
}

TEST_F(command, collect_once_fails_and_keeps_what_it_cannot_write)
{
	EXPECT_EXIT(0, "collect", "--once", "--out", scratch_folder());
	ASSERT_EQ(0, npuq_trigger(self->group, NULL));
	EXPECT_EXIT(1, "collect", "--once", "--out", scratch_file("file", "", 0));
	EXPECT_EQ(1, status_of(self->group).records_pending);
}

TEST_F(command, collect_waits_for_deaths_until_a_signal)
{
	struct child collector = start_npuq("collect", "--out", scratch_folder());

	for (size_t count = 1; count <= 2; count++) {
		kill_child(start_inside_conv(0));
		EVENTUALLY(count_paths(scratch_path("extra-info/data-dump/0/Conv2D.conv.*")) ==
			   count);
	}
	kill(collector.pid, SIGTERM);
	EXPECT_EQ(0, wait_child(collector));
	EXPECT_HAS(text_of_file(scratch_path("output")), "cause: death");
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(command, collect_waits_for_its_group_only_if_asked)
{
	const char *name = unique_group_name();
	struct child collector =
		start_npuq("collect", "--wait", "-g", name, "-o", scratch_folder());

	EXPECT_EXIT(1, "collect", "-g", name, "-o", scratch_folder());
	EVENTUALLY(strstr(text_of_file(scratch_path("output")), "waiting for it"));
	EXPECT_EXIT(0, "group", "create", name, "--size", "1M");
	ASSERT_EQ(0, setenv("NPUQ_GROUP", name, true));
	ASSERT_EQ(0, npuq_trigger(join_group(), NULL));
	EVENTUALLY(count_paths(scratch_path("extra-info/data-dump/0/*")) == 1);
	kill(collector.pid, SIGTERM);
	EXPECT_EQ(0, wait_child(collector));
}

TEST_HARNESS_MAIN
