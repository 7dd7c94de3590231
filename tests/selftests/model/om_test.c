// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: none
/* Compiled models: real ones, and made-up ones. */
#include <kselftest_harness.h>

#include "model/dbg_helpers.h"
#include "model/om_helpers.h"

static struct npuq_dbg *dbg;

static int load(struct om om)
{
	npuq_dbg_close(dbg);
	dbg = NULL;
	return npuq_dbg_load(scratch_file("model.om", om.data, om.size), &dbg);
}

static const struct npuq_dbg_op *load_first(struct extras extras)
{
	if (load(make_om(extras, 8))) {
		fprintf(stderr, "%s\n", npuq_last_error());
		abort();
	}
	return op_at(dbg, 0);
}

#define op_with(...) load_first((struct extras){ __VA_ARGS__ })
#define output_with(...) op_with(.output = join(__VA_ARGS__))->outputs
#define load_with(...) load(make_om((struct extras){ __VA_ARGS__ }, 8))

TEST(real_models_give_their_expected_files_or_refusals)
{
	const char *list = sample_path("om/expected.tsv");
	char name[64], count[16];
	int models = 0;
	FILE *table;

	if (!list)
		SKIP(return, "no samples");
	table = fopen(list, "re");
	ASSERT_NE(NULL, table);
	ASSERT_EQ(0, fscanf(table, "%*[^\n]"));
	for (; fscanf(table, " %63[^.].om %15s%*[^\n]", name, count) == 2; models++) {
		const char *model = sample_path(textf("om/%s.om", name));
		struct npuq_bytes expected;
		int ret;

		ASSERT_NE(NULL, model);
		ret = npuq_dbg_load(model, &dbg);
		if (!strcmp(count, "-")) {
			EXPECT_EQ(strstr(name, "encrypted") ? -EBADMSG : -EOPNOTSUPP, ret);
			EXPECT_HAS(npuq_last_error(), ".om: offset ");
			continue;
		}
		ASSERT_EQ(0, ret);
		ASSERT_EQ(0, npuq_file_map(sample_path(textf("om/%s.dbg", name)), &expected));
		EXPECT_TRUE(same_bytes(expected, npuq_dbg_bytes(dbg)))
		TH_LOG("%s", name);
		npuq_file_unmap(&expected);
		npuq_dbg_close(dbg);
	}
	fclose(table);
	EXPECT_GE(models, 8);
}

TEST(both_table_widths_are_read)
{
	for (size_t cell = 4; cell <= 8; cell += 4) {
		ASSERT_EQ(0, load(make_om((struct extras){}, cell)));
		EXPECT_STREQ("op", string_of(op_at(dbg, 0)->name));
		EXPECT_EQ(8, op_at(dbg, 0)->block_dim);
		EXPECT_EQ(1024, op_at(dbg, 0)->outputs[0].address);
	}
}

TEST(each_wrong_header_field_is_named)
{
	static const struct {
		size_t offset;
		uint8_t value;
		int error;
		const char *cause;
	} cases[] = {
		{ 0, 'X', -EBADMSG, "offset 0: wrong magic" },
		{ 4, 1, -EBADMSG, "offset 4: the header claims 257 bytes" },
		{ 80, 1, -EOPNOTSUPP, "offset 80: the model is encrypted" },
		{ 82, 3, -EOPNOTSUPP, "offset 82: a flow model" },
		{ 82, 5, -EOPNOTSUPP, "offset 82: a bundle" },
		{ 156, 2, -EOPNOTSUPP, "offset 156: a dynamic-shape model" },
		{ 193, 1, -EOPNOTSUPP, "offset 193: a dynamic-shape model" },
		{ 190, 1, -EBADMSG, "offset 184: the model claims" },
		{ 256, 0, -EBADMSG, "offset 256: 0 partitions" },
		{ 256, 9, -EBADMSG, "offset 256: 9 partitions" },
		{ 287, 255, -EBADMSG, "offset 280: partition 0 claims" },
		{ 280, 8, -EBADMSG, "1 bytes belong to no partition" },
		{ 288, 4, -EBADMSG, "the model has no graph" },
		{ 345, 7, -EBADMSG, "offset 345: the graph is damaged" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct om om = make_om((struct extras){}, 8);

		om.data[cases[i].offset] = cases[i].value;
		EXPECT_EQ(cases[i].error, load(om));
		EXPECT_HAS(npuq_last_error(), cases[i].cause);
	}
}

TEST(version_1_has_text_where_version_2_counts_models)
{
	struct om om = make_om((struct extras){}, 4);

	put(om, 8, 0x10000000, 4);
	om.data[156] = 'A';
	EXPECT_EQ(0, load(om));
}

TEST(refuses_every_truncation_even_with_the_length_mended)
{
	struct om om = make_om((struct extras){}, 4);

	while (om.size--) {
		ASSERT_EQ(-EBADMSG, load(om));
		EXPECT_HAS(npuq_last_error(), "model.om: offset ");
		put(om, 76, om.size - HEADER_SIZE, 4);
		ASSERT_EQ(-EBADMSG, load(om));
	}
}

TEST(a_model_without_tasks_gives_an_empty_table)
{
	struct om om = make_om((struct extras){}, 8);

	om.data[312] = 8;
	ASSERT_EQ(0, load(om));
	EXPECT_EQ(0, npuq_dbg_op_count(dbg));
	ASSERT_EQ(0, load_with(.tasks = NPUQ_TEXT("")));
	EXPECT_EQ(0, npuq_dbg_op_count(dbg));
}

TEST(each_kind_of_task_keeps_its_id_elsewhere)
{
	op_with(.tasks = join(message(10, number(2, 5), message(21, number(4, 5))),
			      message(10, number(2, 26), message(40, message(1, number(4, 2)))),
			      message(10, number(2, 30), message(43, number(1, 1)))));
	EXPECT_STREQ("op", string_of(op_at(dbg, 0)->name));
	EXPECT_STREQ("out", string_of(op_at(dbg, 1)->name));
	EXPECT_STREQ("scope:x", string_of(op_at(dbg, 2)->name));
	EXPECT_EQ(-EINVAL, load_with(.tasks = message(10, none)));
	EXPECT_HAS(npuq_last_error(), "no operator has id 0");
}

TEST(operator_attributes_are_read)
{
	const struct npuq_dbg_op *op =
		op_with(.node = join(on_node("_datadump_is_multiop", a_true),
				     on_node("_L1_fusion_sub_graph_no", a_text("3")),
				     on_node("_datadump_original_op_names",
					     a_list(1, a_text(""), a_text("b"))),
				     on_node("_input_memory_type", a_list(2, a_number(0x10000))),
				     on_node("_output_memory_type", a_list(2, a_number(0x8000))),
				     on_node("_aicpu_workspace_type", a_list(2, a_number(0))),
				     number(22, 4), number(30, 0), number(31, 96), number(32, 1)));

	EXPECT_TRUE(op->multi_op);
	EXPECT_STREQ("3", string_of(op->l1_subgraph));
	ASSERT_EQ(2, op->original_name_count);
	EXPECT_STREQ("b", string_of(op->original_names[1]));
	EXPECT_EQ(4, op->logical_stream_id);
	EXPECT_EQ(2, op->buffer_count);
	ASSERT_EQ(1, op->workspace_count);
	EXPECT_EQ(96, op->workspaces[0].size);
	EXPECT_EQ(64 + 64 + 64 + 96, op->memory->total);
}

TEST(a_list_without_a_kind_is_absent_but_an_empty_one_is_not)
{
	EXPECT_EQ(0, load_with(.node = on_node("_input_memory_type", a_list(0, none))));
	EXPECT_EQ(-EINVAL, load_with(.node = on_node("_input_memory_type", a_list(2, none))));
	EXPECT_EQ(1, output_with(on_tensor("origin_shape", a_list(0, a_number(9))))
			     ->original.shape.rank);
}

TEST(a_constant_keeps_its_weight_size_in_its_value)
{
	blob value = on_node("value", message(12, tensor(1, number(11, 300)), string(2, "data")));

	EXPECT_EQ(300, op_with(.node = join(string(2, "Const"), value))->memory->weight);
}

TEST(originals_default_to_nothing_known)
{
	const struct npuq_original *original = &output_with(none)->original;

	EXPECT_EQ(-1, original->output_index);
	EXPECT_EQ(NPUQ_DT_UNDEFINED, original->dtype);
	EXPECT_EQ(NPUQ_FORMAT_ND, original->format);
	EXPECT_EQ(0, original->shape.rank);
}

TEST(attributes_take_precedence_over_fields)
{
	const struct npuq_dbg_op *op =
		op_with(.input = on_tensor("input_origin_size", a_number(3)),
			.output = join(on_tensor("__tensor_desc_data_type__", a_number(13)),
				       on_tensor("format_for_int", a_number(0x05000003)),
				       on_tensor("origin_format_for_int", a_number(1)),
				       on_tensor("origin_format", a_text("NCHW")),
				       on_tensor("_datadump_origin_output_index", a_number(0)),
				       on_tensor("size", a_number(96))));

	EXPECT_EQ(3, op->inputs[0].size);
	EXPECT_EQ(NPUQ_DT_DUAL, op->outputs[0].dtype);
	EXPECT_EQ(NPUQ_FORMAT_NC1HWC0, op->outputs[0].format);
	EXPECT_EQ(NPUQ_FORMAT_NHWC, op->outputs[0].original.format);
	EXPECT_EQ(0, op->outputs[0].original.output_index);
	EXPECT_EQ(96, op->memory->output);
}

#define dtype_named(name) output_with(on_tensor("origin_data_type", a_text(name)))->original.dtype
#define format_named(name) output_with(on_tensor("origin_format", a_text(name)))->original.format

TEST(types_and_formats_have_the_spellings_of_a_model)
{
	EXPECT_EQ(NPUQ_DT_BF16, dtype_named("DT_BFLOAT16"));
	EXPECT_EQ(NPUQ_DT_FLOAT, dtype_named("DT_FLOAT32"));
	EXPECT_EQ(NPUQ_DT_INT64, dtype_named("DT_INT64"));
	EXPECT_EQ(NPUQ_DT_UNDEFINED, dtype_named("INT64"));
	EXPECT_EQ(NPUQ_FORMAT_FRACTAL_Z, format_named("FRACTAL_Z:32"));
	EXPECT_EQ(15, format_named("DECONV_SP_STRIDE8_TRANS"));
	EXPECT_EQ(24, format_named("LOOKUP_HITS"));
	EXPECT_EQ(NPUQ_FORMAT_RESERVED, format_named("FRACTAL_ZZ"));
	EXPECT_EQ(NPUQ_FORMAT_RESERVED, format_named(""));
}

TEST(outputs_without_storage_are_skipped)
{
	EXPECT_EQ(0, op_with(.output = on_tensor("_is_null_output", a_true))->output_count);
	EXPECT_EQ(
		0,
		op_with(.output = on_tensor("_memory_size_calc_type", a_number(1)))->output_count);
}

TEST(untiled_tensors_are_sized_by_range_or_maximum)
{
	blob unknown =
		join(message(3, number(1, -1)), on_tensor("_tensor_no_tiling_mem_type", a_true));
	blob row = message(1, number(1, 1), number(1, 10));

	/* protobuf merges the two shapes into [4, -1]. */
	EXPECT_EQ(80, output_with(unknown, on_tensor("shape_range", message(14, row, row)))->size);
	EXPECT_EQ(12, output_with(unknown, on_tensor("_tensor_max_shape",
						     a_list(2, a_number(2), a_number(3))))
			      ->size);
}

TEST(subgraphs_are_entered)
{
	blob data = message(6, string(1, "arg"), string(2, "Data"), number(21, 8), tensor(34, none),
			    on_node("_parent_node_index", a_number(0)));
	blob inner =
		message(6, string(1, "inner"), string(5, "arg:0"), number(28, 0), tensor(33, none));
	const struct npuq_dbg_op *op =
		op_with(.model = message(7, string(1, "then"), data, inner),
			.node = string(35, "then"), .tasks = message(10, none));

	EXPECT_STREQ("inner", string_of(op->name));
	EXPECT_EQ(NPUQ_ADDRESS_WEIGHT, op->inputs[0].address_type);
}

/* Names 0, 1 and 128 are the original names, a size and an original's name. */
static blob dictionary(void)
{
	blob names = join(a_text("_datadump_original_op_names"), a_text("size"));
	blob flags = join(a_true, number(5, 0));

	for (int i = 2; i < 128; i++) {
		names = join(names, a_text("other"));
		flags = join(flags, a_true);
	}
	return join(on_model("om_compress_version", a_number(1)),
		    on_model("attr_name_enum", a_list(1, names, a_text("_datadump_origin_name"))),
		    on_model("attrs_use_string_value", a_list(4, flags, a_true)),
		    on_model("attr_value_enum", a_list(1, a_text("first"), a_text("second"))));
}

TEST(coded_attributes_are_decoded_and_stale_copies_ignored)
{
	const struct npuq_dbg_op *op =
		op_with(.model = dictionary(),
			.node = on_node("\0\1", a_list(2, a_number(1), a_number(0))),
			.output = join(on_tensor("\0\2\2", a_number(1)),
				       on_tensor("\0\2", a_number(7))));

	ASSERT_EQ(2, op->original_name_count);
	EXPECT_STREQ("first", string_of(op->original_names[1]));
	EXPECT_STREQ("second", string_of(op->outputs[0].original.name));
	EXPECT_EQ(64, op->memory->output);
}

TEST(refuses_codes_outside_the_dictionary)
{
	blob model = dictionary();

	EXPECT_EQ(-EBADMSG, load_with(model, .node = on_node("\0\3\2", a_number(0))));
	EXPECT_HAS(npuq_last_error(), "operator 'op': an attribute's name is not among");
	EXPECT_EQ(-EBADMSG, load_with(model, .input = on_tensor("\0\3", a_number(2))));
	EXPECT_HAS(npuq_last_error(), "string 2 of a dictionary of 2");
	EXPECT_EQ(-EBADMSG, load_with(join(model, on_model("attr_name_enum", a_list(1, none)))));
	EXPECT_HAS(npuq_last_error(), "0 names but 129 flags");
}

TEST(a_damaged_byte_anywhere_is_survived)
{
	struct om om =
		make_om((struct extras){ dictionary(), on_node("\0\1", a_list(2, a_number(1))) },
			8);
	uint64_t seed = 3;
	int refused = 0;

	for (size_t at = HEADER_SIZE; at < om.size; at++) {
		uint8_t before = om.data[at];
		int ret;

		om.data[at] = next_random(&seed);
		ret = load(om);
		ASSERT_TRUE(!ret || ret == -EBADMSG || ret == -EINVAL);
		refused += !!ret;
		om.data[at] = before;
	}
	EXPECT_GT(refused, 100);
}

TEST_HARNESS_MAIN
