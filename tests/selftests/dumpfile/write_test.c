// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: none
/* Writing one dump: its bytes, its name, and what a failure leaves. */
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <kselftest_harness.h>

#include "queue/group_helpers.h"

static const uint16_t one_and_minus_two[] = { 0x3c00, 0xc000 };
static const int64_t two = 2;

static const struct npuq_dump_tensor output = {
	.role = NPUQ_OUTPUT,
	.tensor = { .dtype = NPUQ_DT_FLOAT16,
		    .format = NPUQ_FORMAT_ND,
		    .shape = { &two, 1 },
		    .original_shape = { &two, 1 },
		    .original_format = NPUQ_FORMAT_RESERVED,
		    .data = one_and_minus_two,
		    .size = sizeof(one_and_minus_two) },
};

static const struct npuq_dump relu = {
	.op_type = "Relu",
	.op_name = "r",
	.task_id = 7,
	.stream_id = 3,
	.time_us = 1700000000000000,
	.tensors = &output,
	.tensor_count = 1,
};

/* The new file's name, or the error. */
static const char *write_dump(enum npuq_dump_naming naming, const struct npuq_dump *dump)
{
	const char *name;
	char *path;

	setenv("TZ", "UTC", 1);
	if (npuq_dump_write(scratch_folder(), naming, dump, 0, &path))
		return npuq_last_error();
	name = textf("%s", path + strlen(scratch_folder()) + 1);
	free(path);
	return name;
}

static int count_files(void)
{
	return count_entries(scratch_folder()) - 2;
}

TEST(bytes_are_those_of_canns_writer)
{
	static const char expected[] =
		"\x23\0\0\0\0\0\0\0\x0a\x03\x32\x2e\x30\x10\x80\x80\xf9\xc0\xc1\xc4\x82\x03\x1a\x10"
		"\x08\x02\x10\x02\x1a\x03\x0a\x01\x02\x30\x04\x3a\x03\x0a\x01\x02\x32\x01\x72"
		"\0\x3c\0\xc0";
	struct npuq_bytes file;

	ASSERT_EQ(0, npuq_file_map(scratch_path(write_dump(NPUQ_DUMP_NAME_DATA, &relu)), &file));
	ASSERT_EQ(sizeof(expected) - 1, file.size);
	EXPECT_EQ(0, memcmp(expected, file.data, file.size));
}

TEST(each_naming_has_its_fields)
{
	EXPECT_STREQ("Relu.r.7.3.1700000000000000", write_dump(NPUQ_DUMP_NAME_DATA, &relu));
	EXPECT_STREQ("Relu.r.7.20231114221320000", write_dump(NPUQ_DUMP_NAME_EXCEPTION, &relu));
	EXPECT_STREQ("exception_info.3.7.20231114221320000",
		     write_dump(NPUQ_DUMP_NAME_BRIEF, &relu));
	EXPECT_STREQ("r.custom.20231114221320000", write_dump(NPUQ_DUMP_NAME_CUSTOM, &relu));
}

TEST(a_taken_name_moves_the_time_on)
{
	write_dump(NPUQ_DUMP_NAME_EXCEPTION, &relu);
	EXPECT_STREQ("Relu.r.7.20231114221320001", write_dump(NPUQ_DUMP_NAME_EXCEPTION, &relu));
	EXPECT_EQ(2, count_files());
}

TEST(an_operator_name_cannot_leave_the_folder)
{
	struct npuq_dump dump = relu;

	dump.op_type = "../x";
	dump.op_name = "a b\\c\n";
	EXPECT_STREQ("___x.a_b_c_.7.3.1700000000000000", write_dump(NPUQ_DUMP_NAME_DATA, &dump));
}

TEST(a_long_name_is_hashed_and_listed)
{
	struct npuq_dump dump = relu;

	dump.op_name = textf("%0300d", 0);
	/* The number is what libstdc++ gives for this name. */
	EXPECT_STREQ("7803354443676243671", write_dump(NPUQ_DUMP_NAME_EXCEPTION, &dump));
	EXPECT_STREQ(textf("7803354443676243671,Relu.%s.7.20231114221320000\n", dump.op_name),
		     text_of_file(scratch_path("mapping.csv")));
}

TEST(new_folders_and_files_are_private)
{
	const char *folder = scratch_path("a/b");
	struct stat status;
	char *path;

	umask(0);
	ASSERT_EQ(0, npuq_dump_write(folder, NPUQ_DUMP_NAME_DATA, &relu, NPUQ_FILE_SYNC, &path));
	ASSERT_EQ(0, stat(path, &status));
	EXPECT_EQ(0600, status.st_mode & 0777);
	ASSERT_EQ(0, stat(folder, &status));
	EXPECT_EQ(0700, status.st_mode & 0777);
	free(path);
}

TEST(a_failed_write_leaves_nothing)
{
	struct rlimit before, small;
	int ret;

	getrlimit(RLIMIT_FSIZE, &before);
	small = (struct rlimit){ 45, before.rlim_max };
	signal(SIGXFSZ, SIG_IGN);
	setrlimit(RLIMIT_FSIZE, &small);
	ret = npuq_dump_write(scratch_folder(), NPUQ_DUMP_NAME_DATA, &relu, 0, NULL);
	setrlimit(RLIMIT_FSIZE, &before);
	EXPECT_EQ(-EFBIG, ret);
	EXPECT_EQ(0, count_files());
}

TEST(absent_data_must_be_marked_missing)
{
	struct npuq_dump_tensor absent = output;
	struct npuq_dump dump = relu;

	absent.tensor.data = NULL;
	dump.tensors = &absent;
	EXPECT_EQ(-EINVAL, npuq_dump_write(scratch_folder(), NPUQ_DUMP_NAME_DATA, &dump, 0, NULL));
	EXPECT_EQ(0, count_files());
	absent.mark = NPUQ_DUMP_MISSING;
	EXPECT_EQ(0, npuq_dump_write(scratch_folder(), NPUQ_DUMP_NAME_DATA, &dump, 0, NULL));
}

/* msaicerr refuses a whole dump in which a tensor of numbers is empty. */
TEST(a_tensor_without_bytes_has_no_type_to_other_readers)
{
	static const int64_t zero;
	/* An output in NCHW, which is 0, whose first field is then its shape [0]. */
	static const char untyped[] = "\x1a\x03\x0a\x01\0";
	struct npuq_dump_tensor cases[] = { output, output };

	cases[0].mark = NPUQ_DUMP_MISSING;
	cases[1].tensor.shape.dims = &zero;
	cases[1].tensor.size = 0;
	for (int i = 0; i < 2; i++) {
		struct npuq_dump dump = relu, *again;
		const uint8_t *shape;
		struct npuq_bytes file;
		const char *path;

		cases[i].tensor.format = NPUQ_FORMAT_NCHW;
		dump.tensors = &cases[i];
		path = scratch_path(write_dump(NPUQ_DUMP_NAME_EXCEPTION, &dump));
		ASSERT_EQ(0, npuq_file_map(path, &file));
		shape = memmem(file.data, file.size, untyped, sizeof(untyped) - 1);
		ASSERT_NE(NULL, shape);
		EXPECT_EQ(0x1a, shape[-2]);
		npuq_file_unmap(&file);

		ASSERT_EQ(0, npuq_dump_open(path, &again));
		EXPECT_EQ(cases[i].mark, again->tensors->mark);
		EXPECT_EQ(NPUQ_DT_FLOAT16, again->tensors->tensor.dtype);
		EXPECT_EQ(NPUQ_FORMAT_NCHW, again->tensors->tensor.format);
		EXPECT_EQ(cases[i].tensor.shape.dims[0], again->tensors->tensor.shape.dims[0]);
		npuq_dump_close(again);
	}
}

TEST_HARNESS_MAIN
