// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: none
/* Compiled models: real ones, and made-up ones. */
#include <unistd.h>

#include <kselftest_harness.h>

#include "config/config_helpers.h"
#include "dumpfile/dump_helpers.h"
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

static const char *names(void)
{
	const char *all = "";

	for (uint32_t i = 0; i < npuq_dbg_op_count(dbg); i++)
		all = textf("%s%s ", all, string_of(op_at(dbg, i)->name));
	return all;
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
		if (strstr(name, "dynamic")) {
			ASSERT_EQ(0, ret);
			EXPECT_HAS(run_npuq("dbg", "build", model, "-o", scratch_path("m.dbg")).err,
				   "a dynamic-shape model has no fixed task list");
			EXPECT_EQ(-1, access(scratch_path("m.dbg"), F_OK));
			EXPECT_STREQ("rank add mul ", names());
			npuq_dbg_close(dbg);
			continue;
		}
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

TEST(real_models_of_2020_and_of_kirin)
{
	if (!sample_path("om/matmul_2020.om"))
		SKIP(return, "no samples");
	EXPECT_EQ(-EOPNOTSUPP, npuq_dbg_load(sample_path("om/kirin_softmax.om"), &dbg));
	EXPECT_HAS(npuq_last_error(), "a Kirin (HiAI) model");
	ASSERT_EQ(0, npuq_dbg_load(sample_path("om/matmul_2020.om"), &dbg));
	EXPECT_STREQ("transdata_for_nd_0 transdata_for_nd_2 transdata_for_nd_1 transdata_for_nd_3 "
		     "MatMul_Batch2 Node_Output ",
		     names());
}

TEST(a_built_in_kernel_of_2020_names_its_operator_as_an_original)
{
	blob built_in = message(20, message(1, number(2, 51), number(8, 5)));
	blob with_both = message(20, message(1, number(4, 2), number(8, 5)));

	op_with(.tasks = join(message(10, built_in), message(10, with_both)));
	EXPECT_STREQ("op out ", names());
}

TEST(kirin_models_of_every_kind_are_refused_as_such)
{
	const blob encodings[] = { NPUQ_TEXT("\7\0\0\0\7\0\0\0"), string(1, "cpu") };

	for (uint8_t kind = 0; kind <= 12; kind++) {
		for (size_t i = 0; i < ARRAY_SIZE(encodings); i++) {
			struct om om = make_om((struct extras){ .tasks = encodings[i] }, 4);

			put(om, 8, 0x10000000, 4);
			om.data[82] = kind;
			EXPECT_EQ(-EOPNOTSUPP, load(om));
			EXPECT_HAS(npuq_last_error(), "a Kirin (HiAI) model");
		}
	}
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
		{ 156, 2, -EBADMSG, "the file ends before its partition table" },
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

#define task_of(id) message(10, message(20, message(1, number(4, id))))
#define dims(...) packed_dims((const int64_t[]){ __VA_ARGS__ }, 1, NPUQ_SHAPE(__VA_ARGS__).rank)
#define original_dims(...)                                                                   \
	on_tensor("origin_shape", a_list(2, packed_dims((const int64_t[]){ __VA_ARGS__ }, 3, \
							NPUQ_SHAPE(__VA_ARGS__).rank)))

static blob packed_dims(const int64_t *dims, unsigned int field, size_t rank)
{
	return rank ? join(number(field, *dims), packed_dims(dims + 1, field, rank - 1)) : none;
}

/* A graph of arg -> @name -> end, of FLOAT images in NC1HWC0. Its ids start at @id. */
static blob branch(const char *graph, const char *name, int id, int64_t batch, int parent_input,
		   blob extra)
{
	blob image = join(number(2, 1), message(3, dims(batch, 1, 1, 2, 16)), string(4, "NC1HWC0"),
			  number(10, batch * 128), original_dims(batch, 1, 2, 3),
			  on_tensor("origin_format", a_text("NHWC")));
	const char *source = textf("%s:0", name);

	return message(7, sized(1, (blob){ graph, strlen(graph) }),
		       message(6, string(1, "arg"), string(2, "Data"), number(21, id),
			       message(34, image),
			       on_node("_parent_node_index", a_number(parent_input))),
		       message(6, sized(1, (blob){ name, strlen(name) }), string(2, "Relu"),
			       string(5, "arg:0"), number(21, id + 1), number(28, 0),
			       number(29, 512), message(33, image), message(34, image), extra),
		       message(6, string(1, "end"), string(2, "NetOutput"), number(21, id + 2),
			       sized(5, (blob){ source, strlen(source) }), message(33, image)));
}

/* Two sub-graphs with ids of their own, which lie in the file in the other order than they run. */
static struct om dynamic_model(void)
{
	blob coded = on_node("\0\1", a_list(2, a_number(1)));
	blob first = branch("z", "conv", 0, -1, 0, coded);
	blob second = branch("a", "pool", 0, 1, 0, string(35, "elsewhere"));
	blob x = message(6, string(1, "x"), string(2, "Data"), tensor(34, none));
	blob call = join(string(2, "PartitionedCall"), string(5, "x:0"), tensor(33, none));
	blob root =
		message(7, x, message(6, string(1, "call_z"), call, string(35, "z"), number(21, 3)),
			message(6, string(1, "shape"), string(2, "Shape"), number(21, 1)),
			message(6, string(1, "call_a"), call, string(35, "a"), number(21, 4)));
	const struct om parts[] = {
		wrap(join(string(1, "m"), root, first, second, dictionary()), task_of(1), 8),
		wrap(second, task_of(1), 8),
		wrap(first, task_of(1), 8),
	};
	blob file = { (char *)parts[0].data, parts[0].size };
	struct om om;

	for (size_t i = 1; i < ARRAY_SIZE(parts); i++)
		file = join(file, (blob){ (char *)parts[i].data + HEADER_SIZE,
					  parts[i].size - HEADER_SIZE });
	om = (struct om){ (uint8_t *)file.data, file.length };
	put(om, 156, ARRAY_SIZE(parts), 4);
	put(om, 184, om.size - HEADER_SIZE, 8);
	return om;
}

TEST(a_dynamic_shape_model_is_described_by_name_in_the_order_of_execution)
{
	const struct npuq_dbg_op *conv;

	ASSERT_EQ(0, load(dynamic_model())) TH_LOG("%s", npuq_last_error());
	EXPECT_TRUE(npuq_dbg_is_dynamic(dbg));
	EXPECT_STREQ("conv shape pool ", names());
	EXPECT_EQ(128, op_at(dbg, 2)->inputs->size);
	conv = op_at(dbg, 0);
	EXPECT_STREQ("second", string_of(conv->original_names[0]));
	EXPECT_STREQ("-1x1x1x2x16", shape_string(conv->inputs->shape));
	EXPECT_EQ(0, conv->inputs->size);
	EXPECT_EQ(0, conv->memory->total);
	EXPECT_HAS(run_npuq("dbg", "show", scratch_path("model.om"), "--name", "second").out,
		   "input 0: FLOAT NC1HWC0 [-1,1,1,2,16], sized at run time");
}

TEST(one_part_may_be_dynamic_too)
{
	struct om om = make_om((struct extras){ .output = message(3, number(1, -1)) }, 8);

	EXPECT_EQ(-EINVAL, load(om));
	om.data[193] = 1;
	ASSERT_EQ(0, load(om));
	EXPECT_STREQ("4x-1", shape_string(op_at(dbg, 0)->outputs->shape));
}

TEST(a_dump_fills_in_what_a_dynamic_shape_model_leaves_unknown)
{
	struct npuq_dump_tensor image = blocked_image(NPUQ_OUTPUT, false);
	const char *model = scratch_path("model.om");
	struct run_result run;

	ASSERT_EQ(0, load(dynamic_model()));
	run = run_npuq("dump", "show", SAVE_OP("d", "conv", image), "--dbg", model);
	EXPECT_STREQ("", run.err);
	EXPECT_HAS(run.out, "FLOAT NC1HWC0 1x1x1x2x16, originally NHWC 1x1x2x3");

	image.tensor.shape = NPUQ_SHAPE(1, 1, 2, 1, 16);
	run = run_npuq("dump", "show", SAVE_OP("d", "conv", image), "--dbg", model);
	EXPECT_HAS(run.err, "output 0 is not as the .dbg file describes it");

	image.tensor.dtype = NPUQ_DT_UNDEFINED;
	image.tensor.shape = (struct npuq_shape){};
	run = run_npuq("dump", "show", SAVE_OP("d", "conv", image), "--dbg", model);
	EXPECT_HAS(run.out, "output 0: FLOAT ND 32, 128 bytes");
}

/* The compiler copies the network for each batch size, as a branch of one Case. */
TEST(a_dynamic_batch_model_has_each_operator_once_for_each_batch_size)
{
	blob copy_of = on_node("_datadump_original_op_names", a_list(1, a_text("relu")));
	blob root =
		message(7, message(6, string(1, "x"), string(2, "Data"), tensor(34, none)),
			message(6, string(1, "index"), string(2, "MapIndex"), number(21, 1),
				number(29, 0), tensor(34, none)),
			message(6, string(1, "case"), string(2, "Case"), number(21, 2),
				string(5, "index:0"), string(5, "x:0"), tensor(33, none),
				tensor(33, none), string(35, "Batch_0"), string(35, "Batch_1")));
	blob graphs = join(string(1, "m"), root,
			   branch("Batch_0", "relu_ascend_mbatch_batch_0", 3, 1, 1, copy_of),
			   branch("Batch_1", "relu_ascend_mbatch_batch_1", 6, 8, 1, copy_of));
	blob label = message(10, number(2, 22));
	struct run_result run;

	ASSERT_EQ(0, load(wrap(graphs, join(task_of(1), label, task_of(4), label, task_of(7)), 8)));
	EXPECT_FALSE(npuq_dbg_is_dynamic(dbg));
	EXPECT_STREQ("index relu_ascend_mbatch_batch_0 relu_ascend_mbatch_batch_1 ", names());
	EXPECT_EQ(128, op_at(dbg, 1)->inputs->size);
	EXPECT_EQ(8 * 128, op_at(dbg, 2)->inputs->size);
	EXPECT_EQ(NPUQ_ADDRESS_MODEL_IO, op_at(dbg, 2)->inputs->address_type);

	start_without_settings();
	run = run_npuq("config", "check", "--dbg", "model.om",
		       save_acl_json("'dump_path': 'out', 'dump_list': [{'layer': ['relu']}]"));
	EXPECT_HAS(run.out, "m: 2 of 3 tasks selected");
	run = run_npuq("dump", "show", "--dbg", "model.om",
		       SAVE_OP("d", "relu_ascend_mbatch_batch_0",
			       blocked_image(NPUQ_OUTPUT, false)));
	EXPECT_HAS(run.out, "originally NHWC 1x1x2x3");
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
