// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* What a dump tells a reader who is somewhere else. */
#include <kselftest_harness.h>
#include <sys/utsname.h>

#include "dumper/dumper_helpers.h"

#define EXCEPTION "extra-info/data-dump/0/*"

DUMPER_FIXTURE(summary)

static const char *origin_of(struct npuq_group *group)
{
	struct utsname system;

	uname(&system);
	return textf("host: %s, group %s, member %u (summary_test), npuq %s\n", system.nodename,
		     getenv("NPUQ_GROUP"), npuq_group_member(group), npuq_version());
}

static const char *collect_summary(struct npuq_group *group)
{
	struct npuq_collected *collected;
	const char *summary;

	must(npuq_collect(group, NULL, PATIENCE, &collected));
	summary = textf("%s", collected->summary);
	npuq_collected_free(collected);
	return summary;
}

static struct npuq_op begin_on_two_frames(struct npuq_group *group, struct npuq_run *run)
{
	const struct npuq_operand inputs[] = { { NPUQ_INPUT, new_mbuf(group, TENSOR_SIZE) },
					       { NPUQ_INPUT, new_mbuf(group, TENSOR_SIZE) } };
	struct npuq_op op;

	must(npuq_flow_set_transaction_id(inputs[0].mbuf, 41));
	must(npuq_flow_set_transaction_id(inputs[1].mbuf, 42));
	must(npuq_flow_set_user_data(inputs[0].mbuf, "cam", 3, 0));
	must(npuq_flow_set_user_data(inputs[1].mbuf, "\033", 1, 1));
	must(npuq_op_begin(run, &(struct npuq_task){ .task = 1 }, inputs, 2, &op));
	return op;
}

#define TWO_FRAMES                                             \
	"input 0: transaction id 41, user data 63616d (cam)\n" \
	"input 1: transaction id 42, user data 001b\n"

TEST_F(summary, every_kind_of_dump_names_its_origin_and_inputs)
{
	const char *const patterns[] = { "brief/" EXCEPTION, "norm/" EXCEPTION,
					 "out/*/*/*/*/*/Op.b.*" };
	struct npuq_op op;

	configure(EVERYTHING ", 'dump_mode': 'all'");
	self->run = open_net(self->group, NULL);
	op = begin_on_two_frames(self->group, self->run);
	must(npuq_trigger(self->group, OPTS(npuq_trigger_opts, .op = &op)));
	must(npuq_trigger_member(self->group, npuq_group_member(self->group), 0));
	must(npuq_op_end(&op));
	must(npuq_collect(self->group,
			  OPTS(npuq_collect_opts, .folder = "brief", .level = NPUQ_EXCEPTION_BRIEF),
			  0, NULL));
	must(npuq_collect(self->group, OPTS(npuq_collect_opts, .folder = "norm"), 0, NULL));
	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++) {
		const char *message = dump_at(patterns[i])->dfx_message;

		EXPECT_HAS(message, origin_of(self->group));
		EXPECT_HAS(message, TWO_FRAMES);
	}
}

TEST_F(summary, counts_the_records_dropped_before_and_after)
{
	for (int i = 0; i < NPUQ_MAX_RECORDS + 2; i++)
		npuq_trigger(self->group, NULL);
	EXPECT_HAS(collect_summary(self->group), "dropped: 0 before this one, and 2 between");
	must(npuq_trigger(self->group, NULL));
	for (int i = 1; i < NPUQ_MAX_RECORDS; i++) {
		struct npuq_record *record;

		must(npuq_record_next(self->group, 0, &record));
		must(npuq_record_acknowledge(self->group, record));
	}
	EXPECT_HAS(collect_summary(self->group), "dropped: 2 before this one\n");
}

TEST_F(summary, ages_stop_at_a_death)
{
	int64_t start = now_ns(), lifetime;
	struct child child = fork_child();
	struct npuq_record *record;

	if (!child.pid) {
		struct npuq_group *group = join_group();

		begin_on_two_frames(group, open_net(group, NULL));
		tell_and_stay(child, 0);
	}
	hear(child);
	kill_child(child);
	/* The coarse clock lags by up to a tick. */
	lifetime = now_ns() - start + 20 * MS;
	sleep_ns(lifetime);
	ASSERT_EQ(0, npuq_record_next(self->group, PATIENCE, &record));
	EXPECT_LE(record->op.age_ns, lifetime);
	EXPECT_LE(record->recent[0].age_ns, lifetime);
	npuq_record_release(self->group, record);
	EXPECT_HAS(collect_summary(self->group),
		   uses_module(self->group) ? "open for " : "open for at least 0 ms\n");
}

TEST_F(summary, the_default_level_has_the_drivers_bytes_and_stream)
{
	static struct npuq_record record = {
		.cause = NPUQ_CAUSE_DRIVER,
		.op = { .stream = 61, .task = 7, .op_index = NPUQ_OP_BY_ID },
		.driver_data_size = 3,
		.driver_data = { 0xde, 0, 0x42 },
	};

	ASSERT_EQ(0, npuq_record_write(self->group, &record, NULL, NULL));
	EXPECT_HAS(dump_at(EXCEPTION)->dfx_message, "driver data: 3 bytes\n  de 00 42\n");
	EXPECT_HAS(run_npuq("dump", "show", ".").out, "task 7, stream 61");
	EXPECT_HAS(run_npuq("dump", "show", "--json", ".").out, "\"stream_id\": 61");
}

TEST_HARNESS_MAIN
