// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded
/* The example worker and client, and what the command shows of them. */
#include <unistd.h>

#include <kselftest_harness.h>

#include "queue/lease_helpers.h"

GROUP_FIXTURE(example, 4 * MIB)

static struct child start_worker(struct npuq_queue *queue)
{
	struct child worker = fork_child();

	if (!worker.pid) {
		execlp("mean-worker", "mean-worker", NULL);
		_exit(127);
	}
	wait_until(stats_of(queue).consumers.members);
	return worker;
}

TEST_F(example, a_client_gets_its_mean_or_the_workers_error)
{
	struct npuq_queue *queue = open_queue(self->group, "mean");
	struct child worker = start_worker(queue);
	struct run_result empty = run_program((const char *const[]){ "mean-client", NULL });

	EXPECT_EQ(1, empty.status);
	EXPECT_HAS(empty.err, "at least one double");
	EXPECT_STREQ("3\n",
		     run_program((const char *const[]){ "mean-client", "1", "2", "6", NULL }).out);
	send_end(self->group, queue);
	EXPECT_EQ(0, wait_child(worker));
}

TEST_F(example, a_trace_splits_a_call_into_waiting_and_work)
{
	const char *path = scratch_path("trace.json");
	const struct npuq_trace_summary *summary;
	uint64_t call = 0, waiting = 0, work = 0;
	struct npuq_trace *trace;

	start_worker(open_queue(self->group, "mean"));
	ASSERT_EQ(0, run_npuq("trace", "-o", path, "--", "sh", "-c",
			      "mean-client 1; mean-client 2; mean-client || :")
			     .status);
	EXPECT_HAS(run_npuq("trace", "show", path).out, "waiting");
	must(npuq_trace_load(&path, 1, &trace));
	must(npuq_trace_summarise(trace, &summary));
	for (const struct npuq_span_times *times = summary->times; times; times = times->next) {
		if (!strcmp(times->kind, "call") && times->count == 2 && times->failed == 1)
			call = times->total_ns;
		if (!strcmp(times->kind, "work") && times->count == 2 && times->failed == 1)
			work = times->total_ns;
		if (!strcmp(times->kind, "waiting") && times->count == 2)
			waiting = times->total_ns;
	}
	EXPECT_TRUE(waiting && work && waiting + work <= call);
	npuq_trace_free(trace);
}

TEST_F(example, status_and_the_metrics_count_leases)
{
	struct npuq_queue *queue = open_queue(self->group, "q");
	const char *metrics;

	for (int i = 0; i < 4; i++)
		send_number(self->group, queue, i);
	kill_holder(self->group, 4);
	must(npuq_lease_fail(queue, lease_one(queue), "no"));
	lease_one(queue);
	lease_one(queue);
	EXPECT_HAS(run_npuq("status").out,
		   "FAILED  QUEUE\n     2        1           3         1  q\n");
	EXPECT_HAS(run_npuq("status", "--json").out, "\"redelivered\": 3");
	metrics = run_npuq("status", "--prometheus").out;
	EXPECT_HAS(strstr(metrics, "\nnpuq_queue_leased{"), "queue=\"q\"} 2\n");
}

TEST_HARNESS_MAIN
