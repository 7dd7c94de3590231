// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* npuq route. */
#include <jansson.h>
#include <kselftest_harness.h>
#include <signal.h>

#include "route/route_helpers.h"

GROUP_FIXTURE(command, 4 * MIB)

#define start_route(...) start((const char *const[]){ "npuq", "route", __VA_ARGS__, NULL })

static struct child start(const char *const *argv)
{
	struct child child = fork_child();

	if (!child.pid)
		_exit(execvp(argv[0], (char *const *)argv));
	return child;
}

static int end(struct child child, int signal)
{
	kill(child.pid, signal);
	return wait_child(child);
}

TEST_F(command, forwards_until_a_signal_and_leaves_no_routes)
{
	struct npuq_queue *a = open_queue(self->group, "a"), *c = open_queue(self->group, "c");
	struct child first = start_route("a", "b", "c"), second = start_route("b", "c");

	send_number(self->group, a, 1);
	EXPECT_EQ(1, receive_number(c));
	EXPECT_EQ(1, receive_number(c));
	EXPECT_EQ(0, end(first, SIGTERM));
	EXPECT_STREQ("b>c", route_names(self->group, NULL, NULL));
	EXPECT_EQ(0, end(second, SIGINT));
	EXPECT_STREQ("No routes.\n", run_npuq("route", "query").out);
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(command, binds_queries_and_unbinds_on_a_running_router)
{
	struct npuq_queue *a = open_queue(self->group, "a"), *b = open_queue(self->group, "b");
	struct run_result result = run_npuq("route", "bind", "a", "b");

	EXPECT_EQ(0, result.status);
	EXPECT_NE(NULL, strstr(result.err, "npuq route run"));
	start_route("run");
	send_number(self->group, a, 1);
	EXPECT_EQ(1, receive_number(b));
	result = run_npuq("route", "-g", getenv("NPUQ_GROUP"), "bind", "--merge", "--from=q",
			  "--from=p", "--hash", "y", "x");
	EXPECT_EQ(0, result.status);
	EXPECT_STREQ("", result.err);
	EXPECT_STREQ("a -> b: running, 0 waiting, 1 taken\n"
		     "merge(p, q) -> hash(y, x): running, 0 waiting, 0 taken, 0 gaps, 0 late\n",
		     run_npuq("route", "query").out);
	EXPECT_EQ(0, run_npuq("route", "unbind", "--from=p", "--from=q").status);
	EXPECT_EQ(0, run_npuq("queue", "remove", "p").status);
	EXPECT_STREQ("a>b", route_names(self->group, NULL, NULL));
}

TEST_F(command, unbind_warns_of_names_that_match_no_route)
{
	struct run_result result;

	run_npuq("route", "bind", "a", "b", "c");
	result = run_npuq("route", "unbind", "typo");
	EXPECT_EQ(0, result.status);
	EXPECT_STREQ("npuq: warning: there was no such route from queue 'typo'\n", result.err);
	EXPECT_STREQ("npuq: warning: there was no such route to queue 'typo'\n",
		     run_npuq("route", "unbind", "a", "b", "typo").err);
	EXPECT_STREQ("a>c", route_names(self->group, NULL, NULL));
	EXPECT_STREQ("npuq: warning: there was no such route from queue 'a'\n",
		     run_npuq("route", "unbind", "a", "b").err);
	EXPECT_STREQ("", run_npuq("route", "unbind", "a").err);
	run_npuq("route", "bind", "--merge", "--from=p", "--from=q", "x");
	EXPECT_STREQ("npuq: warning: there was no such route from queue 'o\\x1b'\n",
		     run_npuq("route", "unbind", "--from=q", "--from=o\x1b", "--from=p", "x").err);
}

TEST_F(command, prints_json_and_keeps_names_as_text)
{
	json_t *got,
		*want = json_loads(
			"{\"routes\": [{\"sources\": [\"p\", \"q\\u001b\"], \"destinations\": [\"x\"],"
			"\"hash\": false, \"merge\": {\"gap_timeout_ns\": 250000000, \"stride\": 2,"
			"\"gaps\": 0, \"late\": 0}, \"state\": \"unserved\", \"reason\": null,"
			"\"router\": null, \"owner\": null, \"waiting\": 0, \"taken\": 0}]}",
			0, NULL);

	run_npuq("route", "bind", "a", "b");
	run_npuq("route", "bind", "--merge", "--gap-timeout=250ms", "--stride=2", "--from=p",
		 "--from=q\033", "x");
	got = json_loads(run_npuq("route", "query", "--json", "--to=x").out, 0, NULL);
	EXPECT_TRUE(json_equal(want, got));
	EXPECT_EQ(NULL, strchr(run_npuq("route", "query").out, '\033'));
	json_decref(want);
	json_decref(got);
}

TEST_F(command, says_what_is_wrong)
{
	struct run_result result = run_npuq("route", "a", "a");

	EXPECT_EQ(1, result.status);
	EXPECT_NE(NULL, strstr(result.err, "cycle"));
	EXPECT_EQ(2, run_npuq("route").status);
	EXPECT_EQ(2, run_npuq("route", "a").status);
	EXPECT_EQ(2, run_npuq("route", "--merge", "a", "b", "c").status);
	EXPECT_EQ(2, run_npuq("route", "--hash", "--broadcast", "a", "b", "c").status);
	EXPECT_EQ(2, run_npuq("route", "--gap-timeout=1s", "a", "b").status);
	EXPECT_EQ(2, run_npuq("route", "unbind").status);
	EXPECT_EQ(1, run_npuq("route", "query", "-g", unique_group_name()).status);
	EXPECT_EQ(0, run_npuq("route", "--help").status);
}

TEST_HARNESS_MAIN
