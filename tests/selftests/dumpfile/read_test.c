// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: none
/* Reading one dump back, whole or damaged, and overflow reports. */
#include <errno.h>

#include <jansson.h>
#include <kselftest_harness.h>

#include "dumpfile/dump_helpers.h"

TEST(all_that_was_written_is_read)
{
	struct npuq_dump_tensor tensors[] = { FLOATS(NPUQ_WORKSPACE, 9), OUTPUT(7, 8),
					      blocked_image(NPUQ_INPUT, true) };
	const struct npuq_dump_attr attr = { "slices", "{\"threadMode\": 0}" };
	const struct npuq_dump written = { "a/b",   "Add", 5,	  6, DUMP_TIME,
					   tensors, 3,	   &attr, 1, "why\n" };
	const struct npuq_dump_tensor *got;
	struct npuq_dump *dump;

	tensors[1].original_name = "relu";
	tensors[1].original_index = 2;
	tensors[1].offset = 64;
	tensors[2].address = 0x1000;
	tensors[2].arg_index = 3;
	tensors[2].input_type = 2;
	ASSERT_EQ(0, npuq_dump_open(save_dump("d", NPUQ_DUMP_NAME_DATA, &written), &dump));
	EXPECT_STREQ("a/b Add 5 6 1700000000000000 slices why\n",
		     textf("%s %s %u %u %lu %s %s", dump->op_name, dump->op_type, dump->task_id,
			   dump->stream_id, dump->time_us, dump->attrs->name, dump->dfx_message));
	ASSERT_EQ(3, dump->tensor_count);
	got = dump->tensors;
	EXPECT_TRUE(got[0].address == 0x1000 && got[0].arg_index == 3 && got[0].input_type == 2);
	EXPECT_EQ(NPUQ_FORMAT_NHWC, got[0].tensor.original_format);
	EXPECT_EQ(0, memcmp(got[0].tensor.original_shape.dims, image_nhwc, sizeof(image_nhwc)));
	EXPECT_STREQ("relu", got[1].original_name);
	EXPECT_TRUE(got[1].original_index == 2 && got[1].offset == 64 && !got[1].arg_index);
	for (size_t i = 0; i < 3; i++) {
		ASSERT_EQ(tensors[2 - i].tensor.size, got[i].tensor.size);
		EXPECT_EQ(0, memcmp(got[i].tensor.data, tensors[2 - i].tensor.data,
				    got[i].tensor.size));
	}
	npuq_dump_close(dump);
}

TEST(field_11_is_an_argument_index_only_in_an_exception_dump)
{
	static const char file[] = "\x0b\0\0\0\0\0\0\0\x0a\x03"
				   "2.0\x1a\x04\x30\x01\x58\x03x";
	struct npuq_dump *dump;

	ASSERT_EQ(0, npuq_dump_open(save_bytes("exception_info.1.2.1700000000000000", file, 20),
				    &dump));
	EXPECT_TRUE(dump->tensors->arg_index == 3 && !dump->tensors->offset);
	npuq_dump_close(dump);
	ASSERT_EQ(0, npuq_dump_open(save_bytes("Add.a.1.2.1700000000000000", file, 20), &dump));
	EXPECT_TRUE(!dump->tensors->arg_index && dump->tensors->offset == 3);
	npuq_dump_close(dump);
}

/* Whatever opens must be safe to read to its end. */
static int open_and_read(const char *path)
{
	struct npuq_stats stats;
	struct npuq_dump *dump;
	int ret = npuq_dump_open(path, &dump);

	for (size_t i = 0; !ret && i < dump->tensor_count; i++)
		npuq_tensor_stats(&dump->tensors[i].tensor, NPUQ_ORDER_ORIGINAL, &stats);
	npuq_dump_close(ret ? NULL : dump);
	return ret;
}

FIXTURE(damage){};

FIXTURE_VARIANT(damage)
{
	/* Under dump/synthetic/ in the samples. Null for a dump that the test writes. */
	const char *sample;
	/* The file has no length, and may end after any of its tensors. */
	bool may_end_early;
};

FIXTURE_VARIANT_ADD(damage, protobuf){};
FIXTURE_VARIANT_ADD(damage, nano){ "files/AscendDequant.nano.10.0.1700000000000010" };
FIXTURE_VARIANT_ADD(damage, legacy){ "files/Add.legacy_v1.9.1700000000000009", true };
FIXTURE_VARIANT_ADD(damage, npy){ "expected/Cast.bf16_nd.6.1.1700000000000006.input.0.npy" };

FIXTURE_SETUP(damage)
{
}

FIXTURE_TEARDOWN(damage)
{
}

TEST_F(damage, anywhere_is_refused_or_harmless)
{
	const char *path =
		variant->sample ? sample_path(textf("dump/synthetic/%s", variant->sample)) :
				  SAVE_OP("d", "op", blocked_image(NPUQ_INPUT, true), OUTPUT(1, 2));
	struct npuq_bytes whole;
	uint64_t seed = 3;
	uint8_t copy[512];

	if (!path)
		SKIP(return, "no samples");
	ASSERT_EQ(0, npuq_file_map(path, &whole));
	ASSERT_LE(whole.size, sizeof(copy));
	for (size_t place = 0; place < whole.size; place++) {
		int ret;

		memcpy(copy, whole.data, whole.size);
		ret = open_and_read(save_bytes(textf("cut%zu", place), copy, place));
		EXPECT_TRUE(ret == -EBADMSG || (variant->may_end_early && !ret));
		copy[place] = next_random(&seed);
		ret = open_and_read(save_bytes(textf("hit%zu", place), copy, whole.size));
		EXPECT_TRUE(!ret || ret == -EBADMSG || ret == -ENOTSUP);
	}
	npuq_file_unmap(&whole);
}

TEST(a_header_of_countless_empty_entries_is_refused)
{
	const uint64_t length = 4 << 20;
	uint8_t *file = calloc(1, 8 + length);

	memcpy(file, &length, 8);
	for (size_t i = 0; i < length; i += 2)
		file[8 + i] = 0x1a;
	EXPECT_EQ(-EBADMSG, open_and_read(save_bytes("many", file, 8 + length)));
	EXPECT_HAS(npuq_last_error(), "more entries than fit");
	free(file);
}

TEST(a_hashed_name_is_found_in_a_mapping_that_a_spreadsheet_saved)
{
	static const char mapping[] =
		"\xef\xbb\xbf\"123456789012345\"; \"Mul.m.4.2.1700000000000000\"\r\n";
	struct npuq_dump *dump;

	ASSERT_EQ(0, rename(SAVE_OP(".", "m", OUTPUT(1)), scratch_path("123456789012345")));
	save_bytes("mapping.csv", mapping, sizeof(mapping) - 1);
	ASSERT_EQ(0, npuq_dump_open(scratch_path("123456789012345"), &dump));
	EXPECT_TRUE(!strcmp(dump->op_type, "Mul") && dump->task_id == 4);
	npuq_dump_close(dump);
}

TEST(an_overflow_report_round_trips)
{
	const struct npuq_overflow overflow = { NPUQ_OVERFLOW_SDMA, .task_id = 8, .dst_addr = 255,
						.status = 2 };
	uint8_t payload[NPUQ_OVERFLOW_SIZE];
	char *json;

	ASSERT_EQ(0, npuq_overflow_encode(&overflow, payload));
	ASSERT_EQ(0, npuq_overflow_decode(payload, sizeof(payload), &json));
	EXPECT_HAS(json, "\"acc_type\": \"SDMA\"");
	EXPECT_HAS(json, "\"data_len\": 80");
	EXPECT_HAS(json, "\"task_id\": 8");
	EXPECT_HAS(json, "\"dst_addr\": \"0xff\"");
	free(json);
	EXPECT_EQ(-EBADMSG, npuq_overflow_decode(payload, 100, &json));
}

TEST(an_overflow_report_is_encoded_as_the_sample_is)
{
	const char *path =
		sample_path("dump/synthetic/files/Opdebug.Node_OpDebug.12.1.1700000000000012");
	const struct npuq_overflow overflow = { .model_id = 1,
						.stream_id = 1,
						.task_id = 8,
						.pc_start = 0x124000001000,
						.para_base = 0x124100002000,
						.core_id = 3,
						.block_id = 2,
						.status = 8 };
	uint8_t payload[NPUQ_OVERFLOW_SIZE];
	struct npuq_dump *dump;

	if (!path)
		SKIP(return, "no samples");
	ASSERT_EQ(0, npuq_overflow_encode(&overflow, payload));
	ASSERT_EQ(0, npuq_dump_open(path, &dump));
	EXPECT_EQ(0, memcmp(payload, dump->tensors->tensor.data, sizeof(payload)));
	npuq_dump_close(dump);
}

TEST(old_and_wide_overflow_reports_decode)
{
	uint64_t old[NPUQ_OVERFLOW_SIZE / 8] = { [256 / 8 + 2] = 9, [1040 / 8] = 16 };
	const uint64_t wide[17] = { 0x15a5a5a5a, 1, [16] = 77 };
	json_int_t task, status;
	json_t *parsed;
	char *json;

	ASSERT_EQ(0, npuq_overflow_decode(old, sizeof(old), &json));
	parsed = json_loads(json, 0, NULL);
	ASSERT_EQ(0, json_unpack(parsed, "{s{sI sI}}", "AI Core", "task_id", &task, "status",
				 &status));
	EXPECT_TRUE(task == 9 && status == 16);
	json_decref(parsed);
	free(json);
	ASSERT_EQ(0, npuq_overflow_decode(wide, sizeof(wide), &json));
	EXPECT_HAS(json, "77\n            ]");
	free(json);
}

TEST_HARNESS_MAIN
