// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* Records stay until a collector has them on disk. */
#include <sys/resource.h>

#include <kselftest_harness.h>

#include "dumpfile/dump_helpers.h"
#include "exception/trigger_helpers.h"
#include "model/dbg_helpers.h"

#define BYTES 5000
#define INTO(path) OPTS(npuq_collect_opts, .folder = (path))

GROUP_FIXTURE(records, MIB)

/* The error code is also the tensor's pattern. */
static int fire(struct npuq_group *group, const char *name, uint32_t code)
{
	char bytes[BYTES];
	struct npuq_trigger_tensor tensor = { { NPUQ_INPUT, .size = BYTES, .pointer = bytes } };

	fill_pattern(bytes, BYTES, code);
	return npuq_trigger(group, OPTS(npuq_trigger_opts, .error_code = code, .task.name = name,
					.tensors = &tensor, .tensor_count = 1));
}

static size_t count_dumps(void)
{
	return count_paths(scratch_path("extra-info/data-dump/0/*"));
}

TEST_F(records, the_earliest_are_kept_and_later_ones_counted)
{
	struct npuq_record *record;

	for (uint32_t code = 1; code <= NPUQ_MAX_RECORDS; code++)
		ASSERT_EQ(0, fire(self->group, "op", code));
	EXPECT_EQ(-ENOSPC, fire(self->group, "op", 0));
	EXPECT_EQ(-ENOSPC, npuq_trigger_member(self->group, npuq_group_member(self->group), 0));
	kill_child(start_inside_conv(0));
	EXPECT_EQ(NPUQ_MAX_RECORDS, status_of(self->group).records_pending);
	EXPECT_EQ(3, status_of(self->group).records_dropped);
	EXPECT_EQ(2, status_of(self->group).mbufs_lost);
	for (uint32_t code = 1; code <= NPUQ_MAX_RECORDS + 1; code++) {
		ASSERT_EQ(0, npuq_record_next(self->group, 0, &record));
		EXPECT_EQ(code, record->id);
		EXPECT_TRUE(has_pattern(npuq_record_bytes(self->group, record->tensors[0].bytes),
					BYTES, code));
		ASSERT_EQ(0, npuq_record_acknowledge(self->group, record));
		if (code == 1)
			must(fire(self->group, "op", NPUQ_MAX_RECORDS + 1));
	}
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(records, a_claim_hides_one_until_it_is_released)
{
	struct npuq_record *first, *second, *none;
	struct npuq_group *other = join_group();

	ASSERT_EQ(0, fire(self->group, "op", 1));
	ASSERT_EQ(0, fire(self->group, "op", 2));
	ASSERT_EQ(0, npuq_record_next(self->group, 0, &first));
	ASSERT_EQ(0, npuq_record_next(other, 0, &second));
	EXPECT_EQ(2, second->error_code);
	EXPECT_EQ(-EAGAIN, npuq_record_next(other, 0, &none));
	EXPECT_EQ(NULL, npuq_record_bytes(other, second->model));
	EXPECT_EQ(-ENOENT, npuq_record_acknowledge(self->group, second));
	npuq_record_release(self->group, first);
	EXPECT_EQ(1, collect_dump(other).record.error_code);
	close_group(other);
	EXPECT_EQ(2, collect_dump(self->group).record.error_code);
}

TEST_F(records, writing_alone_leaves_one_pending)
{
	struct npuq_record *record;

	ASSERT_EQ(0, fire(self->group, "op", 1));
	ASSERT_EQ(0, npuq_record_next(self->group, 0, &record));
	ASSERT_EQ(0, chdir(scratch_folder()));
	EXPECT_EQ(0, npuq_record_write(self->group, record, NULL, NULL));
	npuq_record_release(self->group, record);
	EXPECT_EQ(1, count_dumps());
	EXPECT_EQ(1, status_of(self->group).records_pending);
}

TEST_F(records, a_killed_collectors_goes_to_one_that_waits)
{
	struct child holder, waiter;
	struct npuq_record *record;

	ASSERT_EQ(0, fire(self->group, "op", 7));
	scratch_folder();
	holder = fork_child();
	if (!holder.pid)
		tell_and_stay(holder, npuq_record_next(join_group(), 0, &record));
	ASSERT_EQ(0, hear(holder));
	waiter = fork_child();
	if (!waiter.pid)
		_exit(!tensor_is(collect_dump(join_group()).dump->tensors, NPUQ_DUMP_INTACT, 7));
	wait_until_asleep(waiter.pid);
	kill_child(holder);
	EXPECT_EQ(0, wait_child(waiter));
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(records, one_that_cannot_be_written_stays_pending)
{
	struct rlimit limit, small;
	int ret;

	ASSERT_EQ(0, fire(self->group, "op", 7));
	EXPECT_EQ(-ENOTDIR, npuq_collect(self->group, INTO(scratch_file("file", "", 0)), 0, NULL));
	EXPECT_HAS(npuq_last_error(), scratch_path("file"));

	getrlimit(RLIMIT_FSIZE, &limit);
	small = (struct rlimit){ BYTES / 2, limit.rlim_max };
	setrlimit(RLIMIT_FSIZE, &small);
	ret = npuq_collect(self->group, INTO(scratch_folder()), 0, NULL);
	setrlimit(RLIMIT_FSIZE, &limit);
	EXPECT_EQ(-EFBIG, ret);
	EXPECT_EQ(0, count_dumps());
	EXPECT_TRUE(tensor_is(collect_dump(self->group).dump->tensors, NPUQ_DUMP_INTACT, 7));
}

TEST_F(records, a_name_stays_text)
{
	struct collected_dump got;

	ASSERT_EQ(0, fire(self->group, "../../../up\033[2J\n\xff", 1));
	got = collect_dump(self->group);
	EXPECT_EQ(1, count_paths(scratch_path("extra-info/data-dump/0/*up*")));
	EXPECT_HAS(got.summary, "up\\x1b[2J\\x0a\\xff");
	ASSERT_EQ(0, fire(self->group, textf("%0*d", NPUQ_OP_NAME_SIZE - 1, 0), 2));
	EXPECT_EQ(NPUQ_OP_NAME_SIZE - 1, strlen(collect_dump(self->group).dump->op_name));
}

static struct child start_collector(void)
{
	struct child child = fork_child();

	if (child.pid)
		return child;
	for (struct npuq_group *group = join_group();;)
		must(npuq_collect(group, INTO(scratch_folder()), NPUQ_FOREVER, NULL));
}

static bool all_get_collected(struct npuq_group *group)
{
	int64_t deadline = now_ns() + PATIENCE;

	while (status_of(group).records_pending && now_ns() < deadline)
		sleep_ns(MS);
	return !status_of(group).records_pending;
}

TEST_F(records, collectors_at_once_write_each_one_once)
{
	scratch_folder();
	for (int i = 0; i < 3; i++)
		start_collector();
	for (int i = 0; i < 40; i++)
		ASSERT_EQ(0, fire(self->group, "op", i));
	EXPECT_TRUE(all_get_collected(self->group));
	EXPECT_EQ(40, count_dumps());
}

TEST_F_TIMEOUT(records, collectors_killed_at_random_lose_none, 120)
{
	struct child collector;
	uint64_t seed = 1;

	scratch_folder();
	for (int i = 0; i < 60; i++) {
		ASSERT_EQ(0, fire(self->group, textf("op%d", i), i));
		collector = start_collector();
		sleep_ns(next_random(&seed) % (8 * MS));
		kill_child(collector);
	}
	collector = start_collector();
	EXPECT_TRUE(all_get_collected(self->group));
	kill_child(collector);
	for (int i = 0; i < 60; i++)
		EXPECT_LE(1, count_paths(scratch_path(textf("extra-info/data-dump/0/op%d.*", i))));
	EXPECT_TRUE(is_empty(self->group));
}

/* Leaves a record that limit_file_size() keeps from being written, and two that it does not. */
static void fire_large_then_small(struct npuq_group *group)
{
	struct npuq_trigger_tensor large = { { NPUQ_INPUT, new_mbuf(group, 100 * KIB) } };

	must(npuq_trigger(group, OPTS(npuq_trigger_opts, .tensors = &large, .tensor_count = 1)));
	must(fire(group, "small", 1));
	must(fire(group, "small", 2));
}

static void limit_file_size(bool limited)
{
	struct rlimit limit;

	getrlimit(RLIMIT_FSIZE, &limit);
	limit.rlim_cur = limited ? 50 * KIB : limit.rlim_max;
	require(!setrlimit(RLIMIT_FSIZE, &limit));
}

TEST_F(records, one_that_cannot_be_written_holds_up_no_other_and_wakes_nobody)
{
	int fd = npuq_record_fd(self->group), results[5];

	fire_large_then_small(self->group);
	limit_file_size(true);
	for (size_t i = 0; i < ARRAY_SIZE(results); i++)
		results[i] = npuq_collect(self->group, INTO(scratch_folder()), 0, NULL);
	EXPECT_EQ(0, memcmp(results, (int[]){ -EFBIG, 0, 0, -EFBIG, -EAGAIN }, sizeof(results)));
	EXPECT_FALSE(polls_readable(fd, 0));
	limit_file_size(false);
	EXPECT_EQ(0, npuq_collect(join_group(), INTO(scratch_folder()), 0, NULL));
	EXPECT_EQ(3, count_dumps());
}

TEST_F(records, the_command_writes_the_rest_and_then_fails)
{
	struct run_result result;

	fire_large_then_small(self->group);
	limit_file_size(true);
	result = run_npuq("collect", "--once", "--out", scratch_folder());
	limit_file_size(false);
	EXPECT_EQ(1, result.status);
	EXPECT_HAS(result.err, "File too large; the record stays pending");
	EXPECT_EQ(2, count_dumps());
	EXPECT_EQ(1, status_of(self->group).records_pending);
}

TEST_F(records, the_background_collector_writes_the_rest_and_tries_again)
{
	setenv("NPU_COLLECT_PATH", scratch_folder(), 1);
	limit_file_size(true);
	fire_large_then_small(self->group);
	wait_until(count_dumps() == 2);
	EXPECT_EQ(-EFBIG, npuq_dump_flush(NULL));
	EXPECT_HAS(npuq_last_error(), "File too large");
	limit_file_size(false);
	wait_until(count_dumps() == 3);
}

TEST(causes_have_names)
{
	EXPECT_STREQ("request", npuq_cause_name(NPUQ_CAUSE_REQUEST));
	EXPECT_STREQ("driver", npuq_cause_name(NPUQ_CAUSE_DRIVER));
	EXPECT_STREQ("death", npuq_cause_name(NPUQ_CAUSE_DEATH));
	EXPECT_STREQ("deadline", npuq_cause_name(NPUQ_CAUSE_DEADLINE));
	EXPECT_STREQ("unknown", npuq_cause_name(99));
}

TEST_HARNESS_MAIN
