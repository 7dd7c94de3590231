// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded
/* Writers of spans stopped and killed between two instructions. */
#include <signal.h>
#include <sys/ptrace.h>

#include <kselftest_harness.h>

#include "core/step_helpers.h"
#include "profile/trace_helpers.h"
#include "queue/span.h"

#define KILLS 40

GROUP_FIXTURE(stepped, MIB)

/* Returns it stopped before two operators, the second of which has a new name. */
static struct child start_writer(void)
{
	struct child child = fork_child();
	struct npuq_run *run;

	if (child.pid) {
		stop_signal(child);
		return child;
	}
	run = open_named_ops(join_group(), (const char *const[]){ "old", "new", NULL });
	run_named(run, "old");
	begin_steps();
	run_named(run, "old");
	run_named(run, "new");
	end_steps();
}

static bool any_lease_has(struct npuq_group *group, uint64_t bits)
{
	struct npuq_shm *shm = npuq_shm_of(group);

	for (uint32_t index = 0; index < shm->chunk_count; index++)
		if (shm->chunks[index].lease & bits)
			return true;
	return false;
}

TEST_F_TIMEOUT(stepped, a_chunk_may_be_taken_back_at_any_instruction, 120)
{
	struct npuq_tracer *tracer;
	struct child writer;
	json_t *events;

	NEED_PTRACE();
	tracer = start_tracer(self->group);
	writer = start_writer();
	while (step(writer)) {
		must(npuq_tracer_run(tracer, 0));
		must(npuq_tracer_run(tracer, 0));
	}
	events = events_of(tracer);
	EXPECT_EQ(2, count_events(events, "old"));
	EXPECT_EQ(1, count_events(events, "new"));
	EXPECT_EQ(0, count_events(events, "spans lost"));
}

TEST_F_TIMEOUT(stepped, a_kill_in_mid_write_keeps_no_chunk_and_spoils_no_span, 120)
{
	uint64_t seed = 1;

	NEED_PTRACE();
	for (unsigned int round = 0; round < KILLS; round++) {
		struct npuq_tracer *tracer = start_tracer(self->group);
		struct child writer = start_writer();
		struct npuq_record *record;
		json_t *events;

		while (!any_lease_has(self->group, NPUQ_LEASE_BUSY))
			ASSERT_TRUE(step(writer));
		for (unsigned int more = next_random(&seed) % 60; more; more--)
			ASSERT_TRUE(step(writer));
		kill_child(writer);
		events = events_of(tracer);
		EXPECT_STREQ("ok", event_text(event_named(events, "old", 0), "outcome"));
		EXPECT_EQ(0, count_events(events, NPUQ_UNKNOWN_NAME));
		if (count_events(events, "trigger: death"))
			EXPECT_STRNE(NPUQ_UNKNOWN_NAME,
				     event_text(event_named(events, "trigger: death", 0),
						"operator"));
		EXPECT_FALSE(any_lease_has(self->group, UINT64_MAX));
		while (!npuq_record_next(self->group, 0, &record))
			must(npuq_record_acknowledge(self->group, record));
	}
}

TEST_F(stepped, a_writer_stopped_in_mid_write_does_not_reach_the_next_trace)
{
	struct npuq_tracer *tracer;
	struct child writer;
	json_t *events;

	NEED_PTRACE();
	tracer = start_tracer(self->group);
	writer = start_writer();
	while (!any_lease_has(self->group, NPUQ_LEASE_BUSY))
		ASSERT_TRUE(step(writer));
	events = events_of(tracer);
	EXPECT_STREQ("ok", event_text(event_named(events, "old", 0), "outcome"));
	EXPECT_STREQ("unfinished", event_text(event_named(events, "old", 1), "outcome"));
	tracer = start_tracer(self->group);
	ASSERT_EQ(0, ptrace(PTRACE_CONT, writer.pid, NULL, NULL));
	ASSERT_EQ(SIGSTOP, stop_signal(writer));
	events = events_of(tracer);
	EXPECT_EQ(0, count_events(events, "old") + count_events(events, NPUQ_UNKNOWN_NAME));
	EXPECT_EQ(1, count_events(events, "new"));
}

TEST_HARNESS_MAIN
