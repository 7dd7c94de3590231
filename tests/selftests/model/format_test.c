// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: none
/* The bytes of a .dbg file: writing, reading, finding, and refusing damage. */
#include <kselftest_harness.h>

#include "model/dbg_helpers.h"

/* One Relu, as CANN's serializer writes it. */
static const char relu_hex[] = "000000005a5a5a5a00000000010000006d010000001e01000001000000000000"
			       "0000000000000000000000000001000000000101000000000000010000006101"
			       "0000000400000052656c75040000004c00000001000000010000000200000003"
			       "0000000000000000000000000000000000000008000000000000002000000000"
			       "0000000800000004000000000000000100000008000000040000000000000005"
			       "0000005800000001000000010000000200000003000000ffffffff0100000002"
			       "0000000002000000000000000000000000000008000000000000002000000000"
			       "0000000800000004000000000000000100000008000000040000000000000008"
			       "0000003000000001000000400000000000000040000000000000000000000000"
			       "0000000000000000000000800000000000000000000000";

/* Where its lengths and counts lie. */
enum {
	NAME_LENGTH = 0x0c,
	TABLE_LENGTH = 0x15,
	OP_COUNT = 0x19,
	OP_LENGTH = 0x32,
	OP_NAME_LENGTH = 0x3a,
	OP_TYPE_LENGTH = 0x43,
	INPUTS_LENGTH = 0x4f,
	INPUT_COUNT = 0x53,
	INPUT_LENGTH = 0x7b,
	INPUT_SHAPE_LENGTH = 0x83,
	INPUT_ORIGINAL_LENGTH = 0x93,
	OUTPUTS_LENGTH = 0xa3,
	OUTPUT_COUNT = 0xa7,
	OUTPUT_LENGTH = 0xdb,
	OUTPUT_SHAPE_LENGTH = 0xe3,
	OUTPUT_ORIGINAL_LENGTH = 0xf3,
	MEMORY_LENGTH = 0x103,
	MEMORY_COUNT = 0x107,
	MEMORY_NESTED_LENGTH = 0x133,
	RELU_SIZE = 311,
};

struct sample {
	uint8_t data[512];
	size_t size;
};

static struct sample relu_file(void)
{
	struct sample file = { .size = RELU_SIZE };

	for (size_t i = 0; i < file.size; i++)
		file.data[i] = strtoul(textf("%.2s", &relu_hex[2 * i]), NULL, 16);
	return file;
}

static struct npuq_bytes bytes_of(const struct sample *file)
{
	return (struct npuq_bytes){ file->data, file->size };
}

static void add_to(struct sample *file, size_t offset, int32_t change)
{
	uint32_t value;

	memcpy(&value, file->data + offset, sizeof(value));
	value += change;
	memcpy(file->data + offset, &value, sizeof(value));
}

/* Inserts a record of @type at @offset, and grows the lengths, ending with 0, that cover it. */
static void insert_record(struct sample *file, size_t offset, uint8_t type, const size_t *lengths)
{
	const uint8_t record[] = { type, 0, 0, 0, 3, 0, 0, 0, 'n', 'e', 'w' };

	memmove(file->data + offset + sizeof(record), file->data + offset, file->size - offset);
	memcpy(file->data + offset, record, sizeof(record));
	file->size += sizeof(record);
	for (; *lengths; lengths++)
		add_to(file, *lengths, sizeof(record));
}

/* Opens a copy of the exact size, so that the sanitizer sees any read past its end. */
static int try_open(const uint8_t *data, size_t size)
{
	uint8_t *copy = memcpy(malloc(size ?: 1), data, size);
	struct npuq_dbg *dbg = NULL;
	int ret = npuq_dbg_open_bytes((struct npuq_bytes){ copy, size }, &dbg);

	npuq_dbg_close(dbg);
	free(copy);
	return ret;
}

TEST(encodes_as_cann_does)
{
	const struct npuq_dbg_tensor input = {
		.dtype = NPUQ_DT_FLOAT16,
		.format = NPUQ_FORMAT_ND,
		.shape = NPUQ_SHAPE(4),
		.size = 8,
		.address_type = NPUQ_ADDRESS_MODEL_IO,
		.original = { {}, -1, NPUQ_DT_FLOAT16, NPUQ_FORMAT_ND, NPUQ_SHAPE(4) },
	};
	struct npuq_dbg_tensor output = input;
	const struct npuq_dbg_op op = {
		.name = NPUQ_TEXT("a"),
		.type = NPUQ_TEXT("Relu"),
		.block_dim = 1,
		.inputs = &input,
		.input_count = 1,
		.outputs = &output,
		.output_count = 1,
		.memory = &(struct npuq_dbg_memory){ 64, 64, 0, 0, 128 },
		.memory_count = 1,
	};
	struct sample expected = relu_file();
	struct npuq_dbg_builder *builder;
	struct npuq_dbg *dbg;

	output.address = 512;
	ASSERT_EQ(0, npuq_dbg_builder_create("m", &builder));
	ASSERT_EQ(0, npuq_dbg_builder_add(builder, &op));
	ASSERT_EQ(0, npuq_dbg_builder_finish(builder, &dbg));
	EXPECT_TRUE(same_bytes(bytes_of(&expected), npuq_dbg_bytes(dbg)));
	npuq_dbg_close(dbg);
}

TEST(reads_a_file_in_place)
{
	struct sample file = relu_file();
	const struct npuq_dbg_op *op;
	struct npuq_dbg_op *none;
	struct npuq_dbg *dbg;

	ASSERT_EQ(0, npuq_dbg_open(scratch_file("relu.dbg", file.data, file.size), &dbg));
	EXPECT_STREQ("m", string_of(npuq_dbg_model_name(dbg)));
	ASSERT_EQ(1, npuq_dbg_op_count(dbg));
	op = op_at(dbg, 0);
	EXPECT_EQ((const char *)npuq_dbg_bytes(dbg).data + OP_NAME_LENGTH + 4, op->name.data);
	EXPECT_STREQ("Relu", string_of(op->type));
	EXPECT_STREQ("4", shape_string(op->inputs[0].original.shape));
	EXPECT_EQ(NPUQ_DT_UNDEFINED, op->inputs[0].original.dtype);
	EXPECT_EQ(512, op->outputs[0].address);
	EXPECT_EQ(-1, op->outputs[0].original.output_index);
	EXPECT_EQ(128, op->memory->total);
	EXPECT_EQ(-ENOENT, npuq_dbg_op_read(dbg, 1, &none));
	npuq_dbg_close(dbg);
}

TEST(a_kernel_needs_only_its_tensors)
{
	const struct npuq_tensor_desc matrix = { NPUQ_DT_FLOAT16, NPUQ_FORMAT_ND, { 2, { 4, 8 } } };
	const struct npuq_tensor_desc pair[] = { matrix, matrix };
	struct npuq_dbg_builder *builder;
	const struct npuq_dbg_op *op;
	struct npuq_dbg *dbg;

	ASSERT_EQ(0, npuq_dbg_builder_create("demo", &builder));
	npuq_dbg_builder_add_kernel(builder, "clear", "MemSet", NULL, 0, NULL, 0);
	npuq_dbg_builder_add_kernel(builder, "sum", "Add", pair, 2, &matrix, 1);
	ASSERT_EQ(0, npuq_dbg_builder_finish(builder, &dbg));
	op = op_at(dbg, 1);
	EXPECT_EQ(1, op->task_id);
	EXPECT_STREQ("4x8", shape_string(op->outputs[0].original.shape));
	EXPECT_EQ(64, op->inputs[1].size);
	EXPECT_EQ(192, op->memory->total);
	npuq_dbg_close(dbg);
}

TEST(a_failed_addition_fails_the_whole_build)
{
	const struct npuq_tensor_desc unknown = { NPUQ_DT_FLOAT, NPUQ_FORMAT_ND, { 1, { -1 } } };
	struct npuq_dbg_builder *builder;
	struct npuq_dbg *dbg;

	ASSERT_EQ(0, npuq_dbg_builder_create("demo", &builder));
	EXPECT_EQ(-EINVAL, npuq_dbg_builder_add_kernel(builder, "a", "Abs", &unknown, 1, NULL, 0));
	EXPECT_EQ(-EINVAL, npuq_dbg_builder_add_kernel(builder, "", "Abs", NULL, 0, NULL, 0));
	EXPECT_HAS(npuq_last_error(), "has no name");
	EXPECT_EQ(-EINVAL, npuq_dbg_builder_finish(builder, &dbg));
	EXPECT_HAS(npuq_last_error(), "operator 'a': input 0: dimension 0 is -1");
}

TEST(refuses_to_grow_past_4_gib)
{
	const struct npuq_dbg_op op = { NPUQ_TEXT("big"), .type = { "unread", UINT32_MAX - 16 } };
	struct npuq_dbg_builder *builder;

	ASSERT_EQ(0, npuq_dbg_builder_create("demo", &builder));
	EXPECT_EQ(-EFBIG, npuq_dbg_builder_add(builder, &op));
	npuq_dbg_builder_discard(builder);
}

TEST(random_operators_survive_encode_decode_encode)
{
	for (uint64_t seed = 0; seed < 100; seed++) {
		/* The first is large enough to move its buffers several times. */
		struct npuq_dbg *dbg = random_dbg(seed, seed ? seed - 1 : 20000);

		EXPECT_TRUE(encodes_as(dbg, npuq_dbg_bytes(dbg)));
		npuq_dbg_close(dbg);
	}
}

TEST(finds_operators_by_ids_name_and_original_name)
{
	const struct npuq_text originals[] = { NPUQ_TEXT("conv"), {}, NPUQ_TEXT("conv") };
	struct npuq_dbg_builder *builder;
	struct npuq_dbg *dbg;
	uint32_t ops[4];

	ASSERT_EQ(0, npuq_dbg_builder_create("m", &builder));
	for (uint32_t i = 0; i < 1000; i++) {
		const char *name = textf("op%u", i / 2);
		const struct npuq_dbg_op op = {
			.name = { name, strlen(name) },
			.stream_id = i % 2,
			.task_id = 70000 + i / 2,
			.original_names = originals,
			.original_name_count = i % 400 == 7 ? 3 : 0,
		};

		npuq_dbg_builder_add(builder, &op);
	}
	ASSERT_EQ(0, npuq_dbg_builder_finish(builder, &dbg));
	for (uint32_t i = 0; i < 1000; i++) {
		ASSERT_EQ(i, npuq_dbg_find_task(dbg, i % 2, 70000 + i / 2));
		ASSERT_EQ(2, npuq_dbg_find_name(dbg, textf("op%u", i / 2), ops, 4));
		ASSERT_EQ(i, ops[i % 2]);
	}
	ASSERT_EQ(3, npuq_dbg_find_original(dbg, "conv", ops, 4));
	EXPECT_EQ(807, ops[2]);
	EXPECT_EQ(1, npuq_dbg_find_original(dbg, "conv", ops, 1));
	EXPECT_EQ(7, ops[0]);
	EXPECT_EQ(0, npuq_dbg_find_name(dbg, "conv", ops, 4));
	EXPECT_EQ(0, npuq_dbg_find_name(dbg, "op", ops, 4));
	EXPECT_EQ(NPUQ_NO_OP, npuq_dbg_find_task(dbg, 2, 70000));
	npuq_dbg_close(dbg);
}

TEST(skips_unknown_records_at_every_level)
{
	const struct sample plain = relu_file();
	struct sample file = plain;
	struct npuq_dbg *dbg;

	insert_record(&file, RELU_SIZE, 3, (size_t[]){ 0 });
	insert_record(&file, RELU_SIZE, 0,
		      (size_t[]){ TABLE_LENGTH, OP_LENGTH, MEMORY_LENGTH, MEMORY_NESTED_LENGTH,
				  0 });
	insert_record(&file, INPUT_LENGTH + 4, 2,
		      (size_t[]){ TABLE_LENGTH, OP_LENGTH, INPUTS_LENGTH, INPUT_LENGTH, 0 });
	insert_record(&file, OP_LENGTH + 4, 9, (size_t[]){ TABLE_LENGTH, OP_LENGTH, 0 });
	insert_record(&file, 8, 200, (size_t[]){ 0 });
	ASSERT_EQ(0, npuq_dbg_open_bytes(bytes_of(&file), &dbg));
	EXPECT_TRUE(encodes_as(dbg, bytes_of(&plain)));
	npuq_dbg_close(dbg);
}

TEST(refuses_a_record_given_twice)
{
	struct sample file = relu_file();

	insert_record(&file, RELU_SIZE, 0, (size_t[]){ TABLE_LENGTH, OP_LENGTH, 0 });
	EXPECT_EQ(-EBADMSG, try_open(file.data, file.size));
	EXPECT_STREQ("offset 311: a second record of type 0", npuq_last_error());
}

TEST(allows_only_the_padding_that_cann_allows)
{
	struct sample file = relu_file();

	EXPECT_EQ(0, try_open(file.data, file.size + 7));
	EXPECT_EQ(-EBADMSG, try_open(file.data, file.size + 8));
}

TEST(refuses_every_truncation)
{
	struct npuq_dbg *dbg = random_dbg(1, 5);
	struct npuq_bytes whole = npuq_dbg_bytes(dbg);

	for (size_t size = 0; size < whole.size; size++) {
		ASSERT_EQ(-EBADMSG, try_open(whole.data, size));
		EXPECT_HAS(npuq_last_error(), "offset ");
	}
	npuq_dbg_close(dbg);
}

TEST(refuses_every_wrong_length_and_count)
{
	static const size_t fields[] = {
		NAME_LENGTH,
		TABLE_LENGTH,
		OP_COUNT,
		OP_LENGTH,
		OP_NAME_LENGTH,
		OP_TYPE_LENGTH,
		INPUTS_LENGTH,
		INPUT_COUNT,
		INPUT_LENGTH,
		INPUT_SHAPE_LENGTH,
		INPUT_ORIGINAL_LENGTH,
		OUTPUTS_LENGTH,
		OUTPUT_COUNT,
		OUTPUT_LENGTH,
		OUTPUT_SHAPE_LENGTH,
		OUTPUT_ORIGINAL_LENGTH,
		MEMORY_LENGTH,
		MEMORY_COUNT,
		MEMORY_NESTED_LENGTH,
	};
	const struct sample plain = relu_file();

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		for (int32_t change = -RELU_SIZE; change <= RELU_SIZE; change++) {
			struct sample file = plain;

			/* A shape cut by a whole dimension leaves a valid, unknown record. */
			if (change == -8 && plain.data[fields[i]] == 8)
				continue;
			add_to(&file, fields[i], change ?: INT32_MAX);
			EXPECT_EQ(-EBADMSG, try_open(file.data, file.size))
			TH_LOG("offset %#zx changed by %d", fields[i], change);
			EXPECT_HAS(npuq_last_error(), "offset ");
		}
	}
}

TEST(names_the_file_offset_and_cause)
{
	struct sample file = relu_file();
	struct npuq_dbg *dbg;

	add_to(&file, INPUT_LENGTH, 1);
	EXPECT_EQ(-EBADMSG, npuq_dbg_open(scratch_file("bad.dbg", file.data, file.size), &dbg));
	EXPECT_HAS(npuq_last_error(),
		   "bad.dbg: offset 123: an input claims 33 bytes, but only 32 remain");
	EXPECT_EQ(-EBADMSG, npuq_dbg_open(scratch_file("page", "<!DOCTYPE html>", 15), &dbg));
	EXPECT_HAS(npuq_last_error(), "page: offset 4: wrong magic");
}

TEST(bytes_that_change_after_opening_are_still_bounded)
{
	struct sample file = relu_file();
	struct npuq_dbg_op *op;
	struct npuq_dbg *dbg;

	ASSERT_EQ(0, npuq_dbg_open_bytes(bytes_of(&file), &dbg));
	add_to(&file, OUTPUT_SHAPE_LENGTH, 4096);
	EXPECT_EQ(-EBADMSG, npuq_dbg_op_read(dbg, 0, &op));
	npuq_dbg_close(dbg);
}

TEST_HARNESS_MAIN
