// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded
/*
 * A quick slice of "make check-fuzz": each of its targets, on a fixed series of mutations of a few
 * sound inputs. tests/fuzz/fuzz.mk links the targets in.
 */
#include <kselftest_harness.h>

#include "channel/channel_helpers.h"
#include "config/config_helpers.h"
#include "dumpfile/dump_helpers.h"
#include "model/dbg_helpers.h"
#include "model/om_helpers.h"
#include "tests/fuzz/fuzz.h"

#define MAX_INPUT 16384
#define MAX_CHANGES 3
#define MAX_RUN 16
#define ROUNDS 4000

typedef int fuzz_target(const uint8_t *data, size_t size);

fuzz_target fuzz_channel, fuzz_config, fuzz_dbg, fuzz_dump, fuzz_json, fuzz_message, fuzz_npy,
	fuzz_npz, fuzz_om, fuzz_options, fuzz_run_file;
int prepare_channel(int *argc, char ***argv);
int prepare_message(int *argc, char ***argv);
int prepare_npz(int *argc, char ***argv);

/* Changes one place in @input, which has room to grow, and returns its new size. */
static size_t mutate(uint8_t *input, size_t size, uint64_t *seed)
{
	static const uint8_t edges[] = { 0, 1, 0x7f, 0x80, 0xff, '0', '9', '-' };
	size_t at = next_random(seed) % size, run = 1 + next_random(seed) % MAX_RUN;
	uint64_t value = next_random(seed);

	if (run > size - at)
		run = size - at;
	switch (next_random(seed) % 8) {
	case 0:
		return at;
	case 1:
		memmove(input + at, input + at + run, size - at - run);
		return size - run;
	case 2:
		memmove(input + at + run, input + at, size - at);
		return size + run;
	case 3:
		memset(input + at, edges[value % ARRAY_SIZE(edges)], run);
		return size;
	case 4:
		input[at] = edges[value % ARRAY_SIZE(edges)];
		return size;
	case 5:
		input[at] = (uint8_t)value;
		return size;
	default:
		input[at] ^= 1 << value % 8;
		return size;
	}
}

/* From a copy of the exact size, so that the sanitizer sees a read past the end. */
static bool accepts(fuzz_target *target, const uint8_t *input, size_t size)
{
	uint8_t *copy = malloc(size ?: 1);
	size_t before = inputs_accepted;

	require(copy);
	target(memcpy(copy, input, size), size);
	free(copy);
	return inputs_accepted > before;
}

/* Returns how many of the mutations were accepted. A target aborts on a bad result. */
static size_t feed_mutations(fuzz_target *target, struct npuq_bytes sound, size_t rounds)
{
	static uint8_t input[MAX_INPUT + MAX_CHANGES * MAX_RUN];
	size_t accepted = 0;
	uint64_t seed = 1;

	require(sound.size <= MAX_INPUT);
	for (size_t round = 0; round < rounds; round++) {
		size_t size = sound.size;

		memcpy(input, sound.data, size);
		for (size_t change = 0; change <= round % MAX_CHANGES && size; change++)
			size = mutate(input, size, &seed);
		accepted += accepts(target, input, size);
	}
	return accepted;
}

/* Unless some mutations pass the parser and some do not, they reach only a part of it. */
static bool withstands(fuzz_target *target, struct npuq_bytes sound, size_t rounds)
{
	size_t accepted;

	if (!accepts(target, sound.data, sound.size)) {
		fprintf(stderr, "the sound input is refused: %s\n", npuq_last_error());
		return false;
	}
	accepted = feed_mutations(target, sound, rounds);
	return accepted && accepted < rounds;
}

static struct npuq_bytes text_bytes(const char *text)
{
	return (struct npuq_bytes){ (const uint8_t *)text, strlen(text) };
}

/* It stays mapped until the test ends. */
static struct npuq_bytes file_bytes(const char *path)
{
	struct npuq_bytes bytes;

	must(npuq_file_map(path, &bytes));
	return bytes;
}

TEST(configurations)
{
	static const char json[] =
		"{\"dump\":{\"dump_path\":\"d\",\"dump_level\":\"op\",\"dump_mode\":\"all\",\"dump_step\":\"0|3-7\","
		"\"dump_data\":\"stats\",\"dump_stats\":[\"Max\",\"Nan\"],\"dump_list\":"
		"[{\"model_name\":\"net\",\"layer\":[\"op\"],"
		"\"optype_blacklist\":[{\"name\":\"Add\",\"pos\":[\"input0\"]}]}]}}";

	EXPECT_TRUE(withstands(fuzz_config, text_bytes(json), ROUNDS));
}

TEST(options)
{
	static const char lines[] = "ge.exec.enableDump\n1\nge.exec.dumpPath\nd\n"
				    "ge.exec.dumpStep\n0|3-7\nge.exec.dumpMode\nall\n"
				    "ge.exec.dumpLayer\nop relu";

	EXPECT_TRUE(withstands(fuzz_options, text_bytes(lines), ROUNDS));
}

TEST(debug_info)
{
	struct npuq_dbg *sound = random_dbg(1, 3);

	EXPECT_TRUE(withstands(fuzz_dbg, npuq_dbg_bytes(sound), ROUNDS));
	npuq_dbg_close(sound);
}

TEST(json_models)
{
	static const char operators[] =
		"{\"name\":\"m\",\"operators\":[{\"name\":\"op\",\"original_names\":[\"a\",[255]],"
		"\"outputs\":[{\"dtype\":\"FLOAT16\",\"shape\":[4,8],\"address\":\"0x200\"}]}]}";
	static const char graphs[] =
		"{\"name\":\"m\",\"graphs\":[{\"nodes\":[{\"name\":\"x\",\"type\":\"Data\","
		"\"outputs\":[{\"dtype\":1,\"shape\":[4]}]},{\"name\":\"op\",\"id\":1,"
		"\"sources\":[\"x:0\"],\"inputs\":[{\"dtype\":1,\"shape\":[4]}],"
		"\"subgraphs\":[\"g\"]}]},{\"name\":\"g\",\"nodes\":[{\"name\":\"y\",\"id\":2,"
		"\"type\":\"Data\",\"parent_input\":0}]}],\"tasks\":[{\"node_id\":1}]}";

	EXPECT_TRUE(withstands(fuzz_json, text_bytes(operators), ROUNDS));
	EXPECT_TRUE(withstands(fuzz_json, text_bytes(graphs), ROUNDS));
}

TEST(compiled_models)
{
	for (size_t cell = 4; cell <= 8; cell += 4) {
		struct om om =
			make_om((struct extras){ .output = on_tensor("origin_shape",
								     a_list(2, number(3, 4))) },
				cell);

		EXPECT_TRUE(withstands(fuzz_om, (struct npuq_bytes){ om.data, om.size }, ROUNDS));
	}
}

/* Blocks of two keep the payload short, so that most changes fall on the header. */
static struct npuq_dump_tensor small_filter(void)
{
	static const int64_t device[] = { 2, 1, 2, 2 }, original[] = { 4, 1, 1, 1 };
	struct npuq_dump_tensor filter = INPUT(0);
	static const uint16_t halves[8] = { 0x3c00, 0x7e00, 0xfc00, 1 };

	filter.tensor =
		(struct npuq_tensor){ NPUQ_DT_FLOAT16, NPUQ_FORMAT_FRACTAL_Z, NPUQ_GROUPS_UNKNOWN,
				      { device, 4 },   { original, 4 },	      NPUQ_FORMAT_NCHW,
				      halves,	       sizeof(halves) };
	return filter;
}

TEST(dumps_and_their_statistics)
{
	struct npuq_dump_tensor tensors[] = { small_filter(), OUTPUT(1, 2), OUTPUT(3),
					      FLOATS(NPUQ_WORKSPACE, 4) };
	const struct npuq_dump_attr attr = { "a", "b" };
	const struct npuq_dump dump = {
		"op", "Op", 1, 2, DUMP_TIME, tensors, ARRAY_SIZE(tensors), &attr, 1, "why\n"
	};
	char *table;

	tensors[2].mark = NPUQ_DUMP_MISSING;
	EXPECT_TRUE(withstands(fuzz_dump, file_bytes(save_dump("d", NPUQ_DUMP_NAME_DATA, &dump)),
			       ROUNDS));
	ASSERT_EQ(0,
		  npuq_dump_write_stats(scratch_path("d"), &dump, NPUQ_STATS_DEFAULT, 0, &table));
	EXPECT_TRUE(withstands(fuzz_dump, file_bytes(table), ROUNDS));
	free(table);
}

TEST(statistics_of_whole_steps)
{
	static const char *const files[] = {
		"{'task': 'statistics', 'data': {'Module.a.A.forward.0': {'input_args': [null, "
		"[{'dtype': 'torch.int8', 'shape': [2, 3], 'Max': 1, 'Min': true}]], 'output': "
		"{'dtype': 'Float16', 'shape': [], 'Mean': NaN, 'Norm': -Infinity}}}}",
		"Op Type,Op Name,Task ID,Timestamp,IO,Slot,Data Size,Data Type,Shape,Max Value\n"
		"Add,a,0,17,input,0,24,float32,'(2,3)',1.5,\nAdd,a,0,18,output,0,4,int8,'()',null,\n",
	};

	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		const char *text = double_quoted(files[i]);

		EXPECT_TRUE(withstands(fuzz_run_file,
				       (struct npuq_bytes){ (const uint8_t *)text, strlen(text) },
				       ROUNDS));
	}
}

TEST(numpy_arrays)
{
	static const char in_fortran_order[] =
		"\x93NUMPY\1\0\x35\0{'descr':'<i2','fortran_order':True,'shape':(2,3),} \n"
		"aabbccddeeff";
	const struct npuq_tensor filter = small_filter().tensor;

	ASSERT_EQ(0, npuq_tensor_save_npy(&filter, NPUQ_ORDER_DEVICE, scratch_path("a.npy"), 0));
	EXPECT_TRUE(withstands(fuzz_npy, file_bytes(scratch_path("a.npy")), ROUNDS));
	EXPECT_TRUE(withstands(fuzz_npy,
			       (struct npuq_bytes){ (const uint8_t *)in_fortran_order,
						    sizeof(in_fortran_order) - 1 },
			       ROUNDS));
}

TEST(messages_and_their_archives)
{
	make_folders(scratch_path("message"));
	make_folders(scratch_path("npz"));
	ASSERT_EQ(0, setenv("NPUQ_SEEDS", scratch_folder(), 1));
	prepare_message(NULL, NULL);
	prepare_npz(NULL, NULL);
	EXPECT_TRUE(withstands(fuzz_message, file_bytes(scratch_path("message/sample")), ROUNDS));
	EXPECT_TRUE(withstands(fuzz_npz, file_bytes(scratch_path("npz/sample")), ROUNDS));
}

TEST(what_a_channel_reads)
{
	NEED_REAL_KERNEL();
	if (!enter_own_network())
		SKIP(return, "no network namespace");
	make_folders(scratch_path("channel"));
	ASSERT_EQ(0, setenv("NPUQ_SEEDS", scratch_folder(), 1));
	prepare_channel(NULL, NULL);
	EXPECT_TRUE(withstands(fuzz_channel,
			       file_bytes(scratch_path(textf("channel/%d", NPUQ_RECEIVER))),
			       ROUNDS / 4));
	/* What a receiver told one sender is no answer to another, so none of this need pass. */
	feed_mutations(fuzz_channel, file_bytes(scratch_path(textf("channel/%d", NPUQ_SENDER))),
		       ROUNDS / 4);
}

TEST_HARNESS_MAIN
