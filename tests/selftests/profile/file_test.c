// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: none
/* Stored traces: the first version of the format, merging, figures, and damage. */
#include <kselftest_harness.h>

#include "profile/trace_helpers.h"

#define SECOND (1000 * MS)

/* As version 1 has them. Every later release must read these, so they are never to be changed. */
static const char head[] =
	"{\"traceEvents\":[\n"
	"{\"ph\":\"M\",\"name\":\"npuq_trace\",\"pid\":0,\"tid\":0,\"args\":{\"version\":1,\"start_ns\":\"%lld\"}},\n"
	"{\"ph\":\"M\",\"name\":\"npuq_recording\",\"pid\":0,\"tid\":0,\"args\":{\"recording\":0,\"host\":\"h\",\"group\":\"g\",\"clock_shift_ns\":\"0\"}},\n"
	"{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":8,\"tid\":8,\"args\":{\"name\":\"p\",\"command\":\"p\",\"recording\":0,\"member\":257,\"os_pid\":8}},\n"
	"{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":8,\"tid\":8,\"args\":{\"name\":\"thread 8\",\"os_tid\":8}}";

static const char *operator_span(int ts, int dur, const char *outcome)
{
	return textf(
		",\n{\"cat\":\"operator\",\"ph\":\"X\",\"name\":\"Add\",\"pid\":8,\"tid\":8,\"ts\":%d.000,\"dur\":%d.000,\"args\":{\"kind\":\"operator\",\"operator\":\"Add\",\"type\":\"T\",\"model\":\"m\",\"name_id\":\"247669290252505\",\"step\":1,\"stream\":2,\"task\":3,\"transaction_id\":0,\"bytes\":10,\"outcome\":\"%s\"}}",
		ts, dur, outcome);
}

static const char *channel_span(const char *kind, int link, int ts, int dur)
{
	return textf(
		",\n{\"cat\":\"channel\",\"ph\":\"X\",\"name\":\"channel-%s q\",\"pid\":8,\"tid\":8,\"ts\":%d.000,\"dur\":%d.000,\"args\":{\"kind\":\"channel-%s\",\"queue\":\"q\",\"url\":\"u\",\"position\":1,\"link\":%d,\"transaction_id\":0,\"bytes\":1,\"outcome\":\"ok\"}}",
		kind, ts, dur, kind, link);
}

static const char marks[] =
	",\n{\"cat\":\"trigger\",\"ph\":\"i\",\"s\":\"p\",\"name\":\"trigger: death\",\"pid\":8,\"tid\":8,\"ts\":7.000,\"args\":{\"kind\":\"trigger\",\"operator\":\"Add\",\"cause\":\"death\",\"model\":\"m\",\"error_code\":4,\"stream\":2,\"task\":3,\"transaction_id\":0}}"
	",\n{\"cat\":\"loss\",\"ph\":\"i\",\"s\":\"g\",\"name\":\"spans lost\",\"pid\":8,\"tid\":8,\"ts\":8.000,\"args\":{\"kind\":\"loss\",\"count\":5}}";

static const char queue_span[] =
	",\n{\"cat\":\"queue\",\"ph\":\"X\",\"name\":\"dequeue q\",\"pid\":8,\"tid\":8,\"ts\":9.001,\"dur\":0.020,\"args\":{\"kind\":\"dequeue\",\"queue\":\"q\",\"position\":1,\"transaction_id\":\"18446744073709551614\",\"bytes\":8,\"outcome\":\"ETIMEDOUT\"}}";

static const char *document(long long start_ns, const char *events)
{
	return textf("%s%s\n],\"displayTimeUnit\":\"ns\"}\n", textf(head, start_ns), events);
}

static const char *save(const char *text)
{
	static int count;
	const char *path = textf("%s/%d.json", scratch_folder(), count++);

	must(npuq_file_save(path, 0, text, strlen(text)));
	return path;
}

static json_t *item(const char *summary, const char *list, size_t index)
{
	return json_array_get(json_object_get(lasting_json(summary), list), index);
}

static const char *every_kind(void)
{
	return document(SECOND, textf("%s%s%s%s", operator_span(0, 2, "killed"),
				      channel_span("allocate", 9, 3, 1), marks, queue_span));
}

TEST(version_1_reads_and_comes_out_unchanged)
{
	const char *path = save(every_kind());
	struct run_result shown = run_npuq("trace", "show", "--json", path);

	EXPECT_STREQ(every_kind(), run_npuq("trace", "merge", "-o", "-", path).out);
	EXPECT_EQ(3, event_number(item(shown.out, "recordings", 0), "spans"));
	EXPECT_EQ(1, event_number(item(shown.out, "recordings", 0), "triggers"));
	EXPECT_EQ(5, event_number(item(shown.out, "recordings", 0), "lost"));
	EXPECT_HAS(shown.err, "5 spans were lost");
}

TEST(a_reformatted_or_extended_file_reads_the_same)
{
	json_t *json = lasting_json(every_kind());
	const char *path;
	char *text;

	json_object_set_new(json, "metadata", json_pack("{s[i]}", "later", 1));
	json_array_append_new(json_object_get(json, "traceEvents"),
			      json_pack("{ss s{ss}}", "ph", "X", "args", "kind", "later"));
	text = json_dumps(json, JSON_INDENT(2) | JSON_SORT_KEYS);
	path = save(textf("\xef\xbb\xbf%s\r\n", text));
	free(text);
	EXPECT_STREQ(every_kind(), run_npuq("trace", "merge", "-o", "-", path).out);
}

TEST(percentiles_are_by_nearest_rank_of_the_spans_that_succeeded)
{
	const char *events = operator_span(0, 900, "unfinished"), *path;
	json_t *times;

	for (int i = 1; i <= 100; i++)
		events = textf("%s%s", events, operator_span(1000 * i, i * 37 % 101, "ok"));
	path = save(document(SECOND, events));
	times = item(run_npuq("trace", "show", "--json", path).out, "times", 0);
	EXPECT_EQ(100, event_number(times, "count"));
	EXPECT_EQ(1, event_number(times, "failed"));
	EXPECT_EQ(1000, event_number(times, "bytes"));
	EXPECT_EQ(5050000, event_number(times, "total_ns"));
	EXPECT_EQ(50000, event_number(times, "p50_ns"));
	EXPECT_EQ(99000, event_number(times, "p99_ns"));
	EXPECT_HAS(run_npuq("trace", "show", path).out,
		   "100  5.05 ms  50.5 us  50.0 us  90.0 us  99.0 us   100 us  Add, T, in m");
}

TEST(spans_that_overlap_take_no_more_rows_than_are_busy_at_once)
{
	const char *events = "", *merged = scratch_path("merged.json");
	int busy[1100] = {}, most = 0;
	int64_t last = 0;
	uint64_t seed = 1;
	json_t *read;

	for (int ts = 0; ts < 1000; ts += 5) {
		int dur = 1 + (int)(next_random(&seed) % 100);

		events = textf("%s%s", events, channel_span("transfer", 1, ts, dur));
		for (int at = ts; at < ts + dur; at++)
			most = ++busy[at] > most ? busy[at] : most;
	}
	ASSERT_EQ(0,
		  run_npuq("trace", "merge", "-o", merged, save(document(SECOND, events))).status);
	read = read_trace(merged);
	for (size_t i = 0; i < 200; i++) {
		int64_t tid = event_number(event_named(read, "channel-transfer q", i), "tid");

		last = tid > last ? tid : last;
	}
	/* After the thread's own row, they are numbered from 2^22. */
	EXPECT_EQ(most, 2 + last - (1 << 22));
}

TEST(merging_corrects_clocks_that_contradict_the_messages)
{
	const char *a = save(document(100 * SECOND, channel_span("transfer", 1, 0, 102)));
	const char *b = save(document(97 * SECOND, textf("%s%s", channel_span("enqueue", 1, 0, 2),
							 channel_span("transfer", 2, 10, 22))));
	const char *c = save(document(500 * SECOND, channel_span("enqueue", 2, 0, 2)));
	const char *merged = scratch_path("merged.json");
	const char *summary = run_npuq("trace", "merge", "--json", "-o", merged, a, c, b).out;
	json_t *events = read_trace(merged);

	EXPECT_EQ(0, event_number(item(summary, "recordings", 0), "clock_shift_ns"));
	EXPECT_EQ(3 * SECOND + 50000,
		  event_number(item(summary, "recordings", 2), "clock_shift_ns"));
	EXPECT_EQ(70000, event_ns(event_named(events, "channel-enqueue q", 1), "ts"));
	EXPECT_STREQ("channel-transfer q > channel-enqueue q",
		     follow_arrows(events, event_named(events, "channel-transfer q", 1)));
	/* Each host had a pid 8. */
	EXPECT_NE(event_number(event_named(events, "channel-enqueue q", 0), "pid"),
		  event_number(event_named(events, "channel-enqueue q", 1), "pid"));
	EXPECT_STREQ(summary, run_npuq("trace", "show", "--json", merged).out);
}

TEST(merging_leaves_clocks_that_could_be_right)
{
	const char *a = save(document(SECOND, channel_span("transfer", 1, 0, 100)));
	const char *b = save(document(SECOND, channel_span("enqueue", 1, 90, 2)));

	EXPECT_EQ(0,
		  event_number(item(run_npuq("trace", "show", "--json", a, b).out, "recordings", 1),
			       "clock_shift_ns"));
}

static int load(const char *text)
{
	struct npuq_trace *trace = NULL;
	int ret = npuq_trace_load((const char *const[]){ save(text) }, 1, &trace);

	npuq_trace_free(trace);
	return ret;
}

static const char *replace(const char *text, const char *old, const char *new)
{
	const char *at = strstr(text, old);

	require(at);
	return textf("%.*s%s%s", (int)(at - text), text, new, at + strlen(old));
}

TEST(damage_is_named_with_its_line)
{
	static const char *const cases[][3] = {
		{ "\"dur\":2.000", "\"dur\":-1", "line 6: the event's \"dur\"" },
		{ "\"ts\":9.001", "\"ts\":1e300", "line 10: the event's \"ts\"" },
		{ "\"tid\":8,\"ts\":3", "\"tid\":9,\"ts\":3", "line 7: the event's \"tid\"" },
		{ "\"count\":5", "\"count\":\"many\"", "line 9: the event's \"count\"" },
		{ "npuq_trace", "other", "line 2: this is not a trace of npuq's" },
		{ "\"ns\"}", "\"ns\"}{}", "text follows the trace" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		EXPECT_EQ(-EBADMSG, load(replace(every_kind(), cases[i][0], cases[i][1])));
		EXPECT_HAS(npuq_last_error(), cases[i][2]);
	}
	EXPECT_EQ(-EPROTONOSUPPORT, load(replace(every_kind(), "\"version\":1", "\"version\":2")));
}

TEST(a_file_that_is_cut_short_is_refused)
{
	const char *whole = every_kind();

	for (int length = strlen(whole) - 2; length >= 0; length -= 7)
		EXPECT_EQ(-EBADMSG, load(textf("%.*s", length, whole)));
}

TEST_HARNESS_MAIN
