// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* An application that is linked with a stand-in for AscendCL, and whose model faults. */
#include <glob.h>

#include <kselftest_harness.h>

#include "acl/watcher.h"
#include "exception/trigger_helpers.h"
#include "tests/acl/ascendcl.h"

#define BLOCK 16
#define MODEL_INPUT_PATTERN 7
#define EXPECT_SAYS(text, part) EXPECT_NE(NULL, strstr(text, part)) TH_LOG("%s", text)

FIXTURE(acl)
{
	struct npuq_group *group;
	struct npuq_acl_opts *opts;
	const char *model;
};

/* The operator that faults is "conv+bias", on a 1x@channels x2x5 input. */
static const char *build_model(const char *name, int64_t channels)
{
	const struct npuq_text originals[] = { NPUQ_TEXT("stem/conv"), NPUQ_TEXT("stem/bias") };
	const struct npuq_tensor_desc flat = { NPUQ_DT_FLOAT, NPUQ_FORMAT_ND, { 1, { 4 } } };
	const int64_t blocks = (channels + BLOCK - 1) / BLOCK;
	const struct npuq_dbg_tensor tensor = {
		NPUQ_DT_FLOAT16,
		NPUQ_FORMAT_NC1HWC0,
		NPUQ_SHAPE(1, blocks, 2, 5, BLOCK),
		blocks * 2 * 5 * BLOCK * 2,
		NPUQ_ADDRESS_WORK,
		.original = { NPUQ_TEXT("stem/bias"), 0, NPUQ_DT_FLOAT, NPUQ_FORMAT_NCHW,
			      NPUQ_SHAPE(1, channels, 2, 5) },
	};
	const struct npuq_dbg_op op = {
		NPUQ_TEXT("conv+bias"),	  NPUQ_TEXT("Conv2D"), .original_names = originals,
		.original_name_count = 2, .inputs = &tensor,   .input_count = 1,
		.outputs = &tensor,	  .output_count = 1,
	};
	const char *path = textf("%s/%s.dbg", scratch_folder(), name);
	struct npuq_dbg_builder *builder;
	struct npuq_bytes bytes;
	struct npuq_dbg *dbg;

	must(npuq_dbg_builder_create(name, &builder));
	npuq_dbg_builder_add(builder, &op);
	npuq_dbg_builder_add_kernel(builder, "has_the_task_id", "Relu", &flat, 1, &flat, 1);
	must(npuq_dbg_builder_finish(builder, &dbg));
	bytes = npuq_dbg_bytes(dbg);
	must(npuq_file_save(path, 0, bytes.data, bytes.size));
	npuq_dbg_close(dbg);
	return path;
}

static void put_on_device(struct aclTensorDesc *to, const struct npuq_dbg_tensor *from,
			  uint64_t pattern)
{
	void *bytes = shared_memory(from->size);

	fill_pattern(bytes, from->size, pattern);
	*to = (struct aclTensorDesc){ from->dtype, from->format, from->shape.rank,
				      .size = from->size, .bytes = bytes };
	for (size_t i = 0; i < to->rank; i++)
		to->dims[i] = from->shape.dims[i];
}

/* Has the device fault in that operator of the model. */
static void load_model(const char *path, const char *op_name)
{
	struct npuq_dbg_op *op;
	struct npuq_dbg *dbg;
	uint32_t index;

	must(npuq_dbg_load(path, &dbg));
	require(npuq_dbg_find_name(dbg, op_name, &index, 1));
	must(npuq_dbg_op_read(dbg, index, &op));
	fake_device.op_name = op_name;
	fake_device.input_count = op->input_count;
	fake_device.output_count = 1;
	for (size_t i = 0; i < op->input_count; i++)
		put_on_device(&fake_device.inputs[i], &op->inputs[i], INPUT_PATTERN);
	put_on_device(fake_device.outputs, op->outputs, OUTPUT_PATTERN);
	npuq_dbg_op_free(op);
	npuq_dbg_close(dbg);
}

FIXTURE_SETUP(acl)
{
	static struct npuq_acl_opts opts = { sizeof(opts) };

	self->group = opts.group = create_group(4 * MIB);
	self->opts = &opts;
	self->model = build_model("net", 19);
	load_model(self->model, "conv+bias");
}

FIXTURE_TEARDOWN(acl)
{
	npuq_acl_detach();
	end_test();
}

static struct collected_dump fault(struct npuq_group *group)
{
	require(fake_device.execute() == FAULT_CODE && !fake_device.live_descs);
	return collect_dump(group);
}

/* Whether the exported input 0 is the device's NC1HWC0 halves, as 1 x channels x rows x columns. */
static bool exports_original_input(const char *dump, int64_t channels, int64_t rows,
				   int64_t columns)
{
	const char *out = textf("%s/arrays", scratch_folder());
	const uint16_t *device = fake_device.inputs[0].bytes, *values;
	int64_t area = rows * columns;
	struct npuq_dump *array;
	glob_t found;
	bool same;

	require(!run_npuq("dump", "export", dump, "--out", out).status);
	require(!glob(textf("%s/*.input.0.1x%ldx%ldx%ld.npy", out, channels, rows, columns), 0,
		      NULL, &found));
	must(npuq_dump_open(found.gl_pathv[0], &array));
	values = array->tensors->tensor.data;
	same = array->tensors->tensor.size == channels * area * sizeof(*values);
	for (int64_t channel = 0; same && channel < channels; channel++)
		for (int64_t at = 0; at < area; at++)
			same &= *values++ ==
				device[(channel / BLOCK * area + at) * BLOCK + channel % BLOCK];
	npuq_dump_close(array);
	globfree(&found);
	return same;
}

struct bracket {
	struct npuq_run *run;
	struct npuq_op op;
	struct npuq_mbuf *input;
};

static struct bracket begin_model(struct npuq_group *group, uint32_t device, uint32_t stream,
				  uint64_t pattern)
{
	struct bracket bracket = { .input = patterned_mbuf(group, 100, pattern) };
	const struct npuq_operand operands[] = { { NPUQ_INPUT, bracket.input },
						 { NPUQ_OUTPUT, patterned_mbuf(group, 8, 0) } };

	must(npuq_run_open(group, NULL, OPTS(npuq_run_opts, .device = device), &bracket.run));
	npuq_run_set_step(bracket.run, 41);
	must(npuq_op_begin(bracket.run, &(struct npuq_task){ stream, .whole_model = true },
			   operands, 2, &bracket.op));
	return bracket;
}

TEST_F(acl, a_built_model_gives_original_names_and_layout)
{
	struct collected_dump got;
	const char *shown;

	ASSERT_EQ(0, npuq_acl_attach(self->model, NULL));
	got = fault(self->group);
	shown = run_npuq("dump", "show", got.path).out;
	EXPECT_SAYS(got.path, "/data-dump/2/Conv2D.conv+bias.1.");
	EXPECT_SAYS(shown, "conv+bias (Conv2D), stream 61, task 1");
	EXPECT_SAYS(shown, "original names: stem/conv, stem/bias");
	EXPECT_SAYS(shown, "error code: 507015");
	EXPECT_SAYS(shown, "cause: device (");
	EXPECT_SAYS(shown, "507015: an AI Core raised an exception");
	/* Without a run, nobody has told the model's id. */
	EXPECT_SAYS(shown, "model: net\n");
	ASSERT_EQ(2, got.dump->tensor_count);
	EXPECT_TRUE(tensor_is(&got.dump->tensors[1], NPUQ_DUMP_INTACT, OUTPUT_PATTERN));
	EXPECT_TRUE(exports_original_input(got.path, 19, 2, 5));
}

TEST_F(acl, a_real_model_gives_original_names_and_layout)
{
	const char *model = sample_path("om/two_conv.om");
	struct collected_dump got;

	if (!model)
		SKIP(return, "needs $NPUQ_SAMPLES");
	load_model(model, "Conv2D");
	ASSERT_EQ(0, npuq_acl_attach(model, NULL));
	got = fault(self->group);
	EXPECT_SAYS(run_npuq("dump", "show", got.path).out,
		    "original names: Conv2D/filter, Pad, Conv2D");
	EXPECT_EQ(3, got.dump->tensor_count);
	EXPECT_TRUE(exports_original_input(got.path, 1, 1, 2048));
}

TEST_F(acl, the_models_tensors_follow_the_operators_as_they_were)
{
	struct bracket bracket = begin_model(self->group, FAULT_DEVICE, 0, MODEL_INPUT_PATTERN);
	const struct npuq_dump_tensor *tensors;
	struct collected_dump got;

	ASSERT_EQ(0, npuq_acl_attach(self->model, self->opts));
	fake_device.execute();
	memset(npuq_mbuf_data(bracket.input), 0, 100);
	npuq_run_close(bracket.run);
	got = collect_dump(self->group);
	tensors = got.dump->tensors;
	EXPECT_STREQ("conv+bias", got.op_name);
	ASSERT_EQ(4, got.dump->tensor_count);
	EXPECT_TRUE(tensor_is(&tensors[0], NPUQ_DUMP_INTACT, INPUT_PATTERN));
	EXPECT_TRUE(tensor_is(&tensors[1], NPUQ_DUMP_INTACT, MODEL_INPUT_PATTERN));
	EXPECT_TRUE(tensor_is(&tensors[2], NPUQ_DUMP_INTACT, OUTPUT_PATTERN));
	for (size_t i = 0; i < 4; i++)
		EXPECT_EQ(i % 2, tensors[i].of_model);
	EXPECT_SAYS(got.summary, "stream 61, task 1");
	EXPECT_SAYS(got.summary, "step 41");
	EXPECT_EQ(NULL, strstr(got.summary, "task 0")) TH_LOG("%s", got.summary);
	EXPECT_SAYS(got.summary, "input 1: the model's, not the operator's");
	EXPECT_SAYS(run_npuq("dump", "show", got.path).out, "THE MODEL'S");
	EXPECT_SAYS(run_npuq("dump", "export", got.path, "--out", scratch_folder()).err,
		    "input 1 is the whole model's");
	EXPECT_TRUE(exports_original_input(got.path, 19, 2, 5));
}

TEST_F(acl, a_failed_lookup_keeps_the_ids_and_the_models_inputs)
{
	struct bracket bracket = begin_model(self->group, FAULT_DEVICE, 0, MODEL_INPUT_PATTERN);
	struct collected_dump got;

	ASSERT_EQ(0, npuq_acl_attach(self->model, self->opts));
	fake_device.lookup_status = 500002;
	got = fault(self->group);
	EXPECT_SAYS(got.path, "/2/Model.unknown.1.");
	EXPECT_SAYS(got.summary, "stream 61, task 1");
	EXPECT_SAYS(got.summary, "error code: 507015");
	EXPECT_SAYS(got.summary,
		    "name and tensors are missing: aclmdlCreateAndGetOpDesc() gave status 500002");
	EXPECT_TRUE(tensor_is(got.dump->tensors, NPUQ_DUMP_INTACT, MODEL_INPUT_PATTERN));
	npuq_run_close(bracket.run);
}

TEST_F(acl, a_failed_lookup_is_not_answered_from_the_files_ids)
{
	struct collected_dump got;

	ASSERT_EQ(0, npuq_acl_attach(self->model, NULL));
	fake_device.output_count = 0;
	got = fault(self->group);
	EXPECT_SAYS(got.summary, "operator: unknown, stream 61, task 1");
	EXPECT_EQ(FAULT_DEVICE, got.record.device);
	EXPECT_EQ(0, got.dump->tensor_count);
}

TEST_F(acl, a_failed_copy_costs_only_its_tensor)
{
	struct bracket bracket = begin_model(self->group, FAULT_DEVICE, 0, MODEL_INPUT_PATTERN);
	struct collected_dump got;

	ASSERT_EQ(0, npuq_acl_attach(self->model, self->opts));
	fake_device.inputs[0].copy_status = 507899;
	got = fault(self->group);
	EXPECT_SAYS(got.summary, "input 0: missing");
	EXPECT_SAYS(got.summary, "aclrtMemcpy() gave status 507899");
	EXPECT_EQ(FAULT_CODE, got.record.error_code);
	EXPECT_EQ(NPUQ_DUMP_MISSING, got.dump->tensors[0].mark);
	EXPECT_TRUE(tensor_is(&got.dump->tensors[1], NPUQ_DUMP_INTACT, MODEL_INPUT_PATTERN));
	EXPECT_TRUE(tensor_is(&got.dump->tensors[2], NPUQ_DUMP_INTACT, OUTPUT_PATTERN));
	npuq_run_close(bracket.run);
}

TEST_F(acl, tensors_without_an_address_or_without_room_are_missing)
{
	struct collected_dump got;

	ASSERT_EQ(0, npuq_acl_attach(self->model, NULL));
	fake_device.inputs[0].bytes = NULL;
	fake_device.outputs[0].dims[0] = 100000;
	got = fault(self->group);
	EXPECT_SAYS(got.summary, "input 0: missing\noutput 0: missing");
	EXPECT_SAYS(got.summary, "no room to copy a tensor from the device");
}

TEST_F(acl, the_model_fills_in_for_a_description_that_is_of_no_use)
{
	struct collected_dump got;

	ASSERT_EQ(0, npuq_acl_attach(self->model, NULL));
	fake_device.inputs[0].dtype = -1;
	fake_device.outputs[0].dims[0] = -1;
	got = fault(self->group);
	EXPECT_EQ(1, got.dump->tensors[1].tensor.shape.dims[0]);
	EXPECT_TRUE(exports_original_input(got.path, 19, 2, 5));
}

TEST_F(acl, an_operator_of_no_known_model_keeps_its_name_and_tensors)
{
	struct collected_dump got;

	ASSERT_EQ(0, npuq_acl_attach(self->model, NULL));
	fake_device.op_name = "stranger";
	got = fault(self->group);
	EXPECT_SAYS(got.summary, "operator: stranger, stream 61, task 1");
	EXPECT_SAYS(got.summary, "no attached model has this operator");
	EXPECT_EQ(NPUQ_FORMAT_NC1HWC0, got.dump->tensors[0].tensor.format);
	EXPECT_TRUE(tensor_is(got.dump->tensors, NPUQ_DUMP_INTACT, INPUT_PATTERN));
}

TEST_F(acl, too_long_a_name_and_too_many_tensors_are_cut)
{
	struct bracket bracket = begin_model(self->group, FAULT_DEVICE, 0, MODEL_INPUT_PATTERN);
	struct collected_dump got;

	ASSERT_EQ(0, npuq_acl_attach(NULL, self->opts));
	fake_device.op_name = textf("%03000d", 0);
	while (fake_device.input_count < MOST_DESCS)
		fake_device.inputs[fake_device.input_count++] = fake_device.inputs[0];
	got = fault(self->group);
	EXPECT_EQ(NPUQ_OP_NAME_SIZE - 1, strlen(got.op_name));
	EXPECT_SAYS(got.summary, "name is cut short");
	EXPECT_SAYS(got.summary, "last tensors are missing");
	ASSERT_EQ(NPUQ_MAX_TENSORS, got.dump->tensor_count);
	EXPECT_TRUE(tensor_is(&got.dump->tensors[NPUQ_MAX_TENSORS - 2], NPUQ_DUMP_INTACT,
			      MODEL_INPUT_PATTERN));
	npuq_run_close(bracket.run);
}

TEST_F(acl, shapes_tell_models_apart_and_a_tie_is_not_guessed)
{
	ASSERT_EQ(0, npuq_acl_attach(build_model("narrow", 3), NULL));
	EXPECT_SAYS(fault(self->group).summary, "no attached model has this operator");
	ASSERT_EQ(0, npuq_acl_attach(self->model, NULL));
	ASSERT_EQ(0, npuq_acl_attach(self->model, NULL));
	EXPECT_SAYS(fault(self->group).summary, "model: net\n");
	ASSERT_EQ(0, npuq_acl_attach(build_model("twin", 20), NULL));
	EXPECT_SAYS(fault(self->group).summary, "several attached models have this operator");
}

TEST_F(acl, the_bracket_is_that_of_the_device_and_stream)
{
	struct bracket brackets[] = {
		begin_model(self->group, 0, FAULT_STREAM, 20),
		begin_model(self->group, FAULT_DEVICE, FAULT_STREAM, MODEL_INPUT_PATTERN),
		begin_model(self->group, FAULT_DEVICE, 5, 21),
	};

	ASSERT_EQ(0, npuq_acl_attach(self->model, self->opts));
	EXPECT_TRUE(tensor_is(&fault(self->group).dump->tensors[1], NPUQ_DUMP_INTACT,
			      MODEL_INPUT_PATTERN));
	EXPECT_EQ(0, status_of(self->group).records_pending);
	for (size_t i = 0; i < 3; i++)
		npuq_run_close(brackets[i].run);
}

TEST_F(acl, brackets_that_cannot_be_told_apart_get_records_of_their_own)
{
	struct bracket first = begin_model(self->group, FAULT_DEVICE, 0, 20);
	struct bracket second = begin_model(self->group, FAULT_DEVICE, 0, 21);
	struct collected_dump got;

	ASSERT_EQ(0, npuq_acl_attach(self->model, self->opts));
	got = fault(self->group);
	EXPECT_EQ(2, got.dump->tensor_count);
	EXPECT_SAYS(got.summary, "2 models were running");
	for (int pattern = 21; pattern >= 20; pattern--) {
		got = collect_dump(self->group);
		EXPECT_TRUE(tensor_is(got.dump->tensors, NPUQ_DUMP_INTACT, pattern));
		EXPECT_EQ(NPUQ_CAUSE_DEVICE, got.record.cause);
		EXPECT_SAYS(got.summary, "stream 61, task 1");
		EXPECT_SAYS(got.summary, "one of the 2 models");
	}
	npuq_run_close(first.run);
	npuq_run_close(second.run);
}

static struct bracket ending;

static void end_bracket(void)
{
	npuq_op_end(&ending.op);
}

static void end_bracket_and_free(void)
{
	if (!npuq_op_end(&ending.op))
		npuq_mbuf_free(ending.input);
}

TEST_F(acl, a_bracket_that_ends_meanwhile_is_not_vouched_for)
{
	struct collected_dump got;

	ASSERT_EQ(0, npuq_acl_attach(self->model, self->opts));
	ending = begin_model(self->group, FAULT_DEVICE, 0, MODEL_INPUT_PATTERN);
	fake_device.before_copy = end_bracket;
	EXPECT_EQ(NPUQ_DUMP_MAY_HAVE_CHANGED, fault(self->group).dump->tensors[1].mark);
	npuq_run_close(ending.run);

	ending = begin_model(self->group, FAULT_DEVICE, 0, MODEL_INPUT_PATTERN);
	fake_device.before_copy = end_bracket_and_free;
	got = fault(self->group);
	EXPECT_SAYS(got.summary, "the model's tensors are missing");
	EXPECT_TRUE(tensor_is(got.dump->tensors, NPUQ_DUMP_INTACT, INPUT_PATTERN));
	npuq_run_close(ending.run);
}

static int own_calls, warnings;

static void own_callback(struct aclrtExceptionInfo *info)
{
	own_calls++;
}

static void count_warning(enum npuq_log_level level, const char *message)
{
	warnings += strstr(message, "a device fault has no record") != NULL;
}

TEST_F(acl, the_applications_callback_is_called_once_whether_or_not_it_is_given)
{
	fake_device.slot = own_callback;
	for (int given = 0; given < 2; given++) {
		self->opts->callback = given ? own_callback : NULL;
		ASSERT_EQ(0, npuq_acl_attach(self->model, self->opts));
		EXPECT_STREQ("conv+bias", fault(self->group).op_name);
		EXPECT_EQ(given + 1, own_calls);
		npuq_acl_detach();
		EXPECT_TRUE(fake_device.slot == own_callback && !fake_device.named);
	}
}

TEST_F(acl, a_fault_that_cannot_be_recorded_is_logged_and_passed_on)
{
	self->opts->callback = own_callback;
	npuq_set_log(count_warning);
	ASSERT_EQ(0, npuq_acl_attach(NULL, self->opts));
	for (int i = 0; i <= NPUQ_MAX_RECORDS; i++)
		fake_device.execute();
	EXPECT_EQ(1, warnings);
	close_group(self->group);
	fake_device.execute();
	EXPECT_EQ(2, warnings);
	EXPECT_EQ(NPUQ_MAX_RECORDS + 2, own_calls);
}

static int notices;

static void count_notice(enum npuq_log_level level, const char *message)
{
	notices += strstr(message, "no operator's fault") != NULL;
}

TEST_F(acl, overflow_and_a_devices_troubles_are_told_once_and_take_no_record)
{
	static const struct aclrtExceptionInfo events[] = {
		{ FAULT_TASK, FAULT_STREAM, FAULT_DEVICE, 207003 },
		{ FAULT_TASK, FAULT_STREAM, FAULT_DEVICE, 207016 },
		{ NO_ID, NO_ID, FAULT_DEVICE, 207018 },
		{ NO_ID, NO_ID, FAULT_DEVICE, 507010 },
		{ NO_ID, NO_ID, FAULT_DEVICE, 507901 },
	};
	struct aclrtExceptionInfo real = fake_device.fault;

	self->opts->callback = own_callback;
	npuq_set_log(count_notice);
	ASSERT_EQ(0, npuq_acl_attach(self->model, self->opts));
	for (int i = 0; i < 100; i++) {
		fake_device.fault = events[i % ARRAY_SIZE(events)];
		fake_device.execute();
	}
	EXPECT_EQ(ARRAY_SIZE(events), notices);
	EXPECT_EQ(100, own_calls);
	ASSERT_EQ(0, status_of(self->group).records_pending);
	fake_device.fault = real;
	EXPECT_STREQ("conv+bias", fault(self->group).op_name);
}

TEST_F(acl, the_runtimes_threads_copy_with_or_without_a_context)
{
	ASSERT_EQ(0, npuq_acl_attach(self->model, NULL));
	for (int has_context = 0; has_context < 2; has_context++) {
		fake_device.reporter = has_context ? THREAD_WITH_CONTEXT : THREAD_WITHOUT_CONTEXT;
		EXPECT_TRUE(tensor_is(fault(self->group).dump->tensors, NPUQ_DUMP_INTACT,
				      INPUT_PATTERN));
		EXPECT_EQ(0, fake_device.users);
	}
}

TEST_F(acl, narrow_and_quantised_tensors_are_copied_to_their_end_and_no_further)
{
	static const struct {
		enum npuq_dtype dtype;
		size_t size;
	} types[] = {
		{ NPUQ_DT_INT4, 160 },	      { NPUQ_DT_UINT1, 40 },
		{ NPUQ_DT_INT2, 80 },	      { NPUQ_DT_QINT8, 320 },
		{ NPUQ_DT_FLOAT4_E2M1, 160 }, { NPUQ_DT_FLOAT6_E3M2, 240 },
		{ NPUQ_DT_QUINT16, 640 },
	};

	ASSERT_EQ(0, npuq_acl_attach(NULL, NULL));
	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		const struct npuq_tensor *got;

		fake_device.inputs[0].dtype = types[i].dtype;
		fake_device.inputs[0].size = types[i].size;
		got = &fault(self->group).dump->tensors->tensor;
		ASSERT_EQ(types[i].size, got->size);
		EXPECT_EQ(types[i].dtype, got->dtype);
		EXPECT_EQ(0, memcmp(got->data, fake_device.inputs[0].bytes, got->size));
	}
}

TEST_F(acl, a_tensor_of_unknown_size_is_missing)
{
	struct collected_dump got;

	ASSERT_EQ(0, npuq_acl_attach(NULL, NULL));
	fake_device.inputs[0].dtype = 200;
	fake_device.outputs[0].dtype = NPUQ_DT_STRING;
	got = fault(self->group);
	EXPECT_SAYS(got.summary, "input 0: missing\noutput 0: missing");
	EXPECT_SAYS(got.summary, "do not tell its size");
}

TEST_F(acl, the_first_task_of_stream_0_has_its_ids_too)
{
	ASSERT_EQ(0, npuq_acl_attach(NULL, NULL));
	fake_device.fault.stream = fake_device.fault.task = 0;
	EXPECT_SAYS(fault(self->group).summary, "operator: conv+bias, stream 0, task 0");
	fake_device.lookup_status = 500002;
	EXPECT_SAYS(fault(self->group).summary, "operator: unknown, stream 0, task 0");
}

TEST_F(acl, a_failed_attach_changes_nothing)
{
	EXPECT_EQ(-ENOENT, npuq_acl_attach("no such.om", NULL));
	fake_device.register_status = 507000;
	EXPECT_EQ(-EIO, npuq_acl_attach(self->model, NULL));
	EXPECT_SAYS(npuq_last_error(), "507000");
	EXPECT_TRUE(!fake_device.named);
	fake_device.register_status = 0;
	ASSERT_EQ(0, npuq_acl_attach(self->model, NULL));
	EXPECT_EQ(-EALREADY, npuq_acl_attach(NULL, self->opts));
	EXPECT_STREQ("conv+bias", fault(self->group).op_name);
}

TEST_F(acl, the_record_outlives_a_forked_worker_that_attached_for_itself)
{
	struct child child;

	ASSERT_EQ(0, npuq_acl_attach(NULL, NULL));
	child = fork_child();
	if (!child.pid) {
		must(npuq_acl_attach(self->model, NULL));
		_exit(fake_device.execute() != FAULT_CODE);
	}
	ASSERT_EQ(0, wait_child(child));
	EXPECT_SAYS(collect_dump(self->group).summary, "original names: stem/conv");
}

static struct child worker;

static void fork_worker(void)
{
	fake_device.before_copy = NULL;
	worker = fork_child();
	if (!worker.pid)
		_exit(-npuq_acl_attach(NULL, NULL));
}

TEST_F(acl, a_worker_forked_while_a_fault_is_recorded_can_attach)
{
	ASSERT_EQ(0, npuq_acl_attach(self->model, NULL));
	fake_device.before_copy = fork_worker;
	EXPECT_STREQ("conv+bias", fault(self->group).op_name);
	EXPECT_EQ(0, wait_child(worker));
}

TEST_F(acl, with_an_exception_level_the_application_writes_the_dump_before_it_exits)
{
	const char *settings = textf("%s/acl.json", scratch_folder());
	const char *json = "{\"dump\": {\"dump_scene\": \"aic_err_norm_dump\"}}";
	struct child child = fork_child();

	if (!child.pid) {
		must(npuq_file_save(settings, 0, json, strlen(json)));
		setenv("NPUQ_DUMP_CONFIG", settings, 1);
		setenv("ASCEND_DUMP_PATH", scratch_folder(), 1);
		must(npuq_acl_attach(self->model, NULL));
		fake_device.reporter = THREAD_WITH_CONTEXT;
		fake_device.execute();
		_exit(0);
	}
	ASSERT_EQ(0, wait_child(child));
	EXPECT_EQ(1, count_paths(textf("%s/extra-info/data-dump/2/Conv2D.*", scratch_folder())));
	EXPECT_EQ(0, status_of(self->group).records_pending);
}

TEST_F(acl, under_npuq_run_a_program_may_still_attach_and_bring_its_group)
{
	const char *name = textf("%s-run", getenv("NPUQ_GROUP"));
	struct npuq_group *runs;

	must(npuq_group_open(name, OPTS(npuq_group_opts, .size = 4 * MIB), &runs));
	setenv("NPUQ_RUN_GROUP", name, true);
	EXPECT_EQ(NULL, npuq_acl_watcher("0.0.0"));
	npuq_acl_watcher(npuq_version())->initialized();
	EXPECT_EQ(0, npuq_acl_attach(self->model, NULL));
	npuq_acl_detach();
	EXPECT_SAYS(fault(runs).summary, "original names: stem/conv");
	EXPECT_EQ(0, npuq_acl_attach(self->model, self->opts));
	EXPECT_STREQ("conv+bias", fault(self->group).op_name);
	EXPECT_EQ(0, status_of(runs).records_pending);
	npuq_group_close(runs);
	must(npuq_group_remove(name));
}

TEST_F(acl, in_model_needs_a_whole_model)
{
	struct npuq_run *run = open_conv_net(self->group, NULL);
	struct running_op conv = begin_task(self->group, run, CONV_TASK);

	EXPECT_EQ(-EINVAL, npuq_trigger(self->group, OPTS(npuq_trigger_opts, .in_model = true)));
	EXPECT_EQ(-EINVAL, npuq_trigger(self->group,
					OPTS(npuq_trigger_opts, .op = &conv.op, .in_model = true)));
	npuq_run_close(run);
}

TEST_HARNESS_MAIN
