// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <glob.h>

#include "exception/trigger_helpers.h"

struct npuq_run *open_conv_net(struct npuq_group *group, const struct npuq_run_opts *opts)
{
	const struct npuq_tensor_desc desc = { NPUQ_DT_FLOAT, NPUQ_FORMAT_ND, { 2, { 2, 3 } } };
	struct npuq_dbg_builder *builder;
	struct npuq_binding *binding;
	struct npuq_model *model;
	struct npuq_dbg *dbg;
	struct npuq_run *run;

	must(npuq_dbg_builder_create("net", &builder));
	npuq_dbg_builder_add_kernel(builder, "conv", "Conv2D", &desc, 1, &desc, 1);
	npuq_dbg_builder_add_kernel(builder, "act", "Relu", &desc, 1, &desc, 1);
	must(npuq_dbg_builder_finish(builder, &dbg));
	must(npuq_binding_create(dbg, &binding));
	must(npuq_binding_bind(binding, BOUND_STREAM, CONV_TASK, 0));
	must(npuq_binding_bind(binding, BOUND_STREAM, ACT_TASK, 1));
	must(npuq_model_register(group, dbg, binding, &model));
	npuq_binding_destroy(binding);
	npuq_dbg_close(dbg);
	must(npuq_run_open(group, model, opts, &run));
	npuq_model_close(model);
	return run;
}

struct running_op begin_task(struct npuq_group *group, struct npuq_run *run, uint32_t task)
{
	struct running_op running = { .input = patterned_mbuf(group, TENSOR_SIZE, INPUT_PATTERN),
				      .output =
					      patterned_mbuf(group, TENSOR_SIZE, OUTPUT_PATTERN) };
	const struct npuq_operand operands[] = { { NPUQ_INPUT, running.input },
						 { NPUQ_OUTPUT, running.output } };

	must(npuq_op_begin(run, &(struct npuq_task){ BOUND_STREAM, task }, operands, 2,
			   &running.op));
	return running;
}

struct child start_inside_conv(uint64_t deadline_ns)
{
	struct child child = fork_child();
	struct npuq_group *group;

	if (child.pid) {
		hear(child);
		return child;
	}
	group = join_group();
	begin_task(group, open_conv_net(group, OPTS(npuq_run_opts, .deadline_ns = deadline_ns)),
		   CONV_TASK);
	tell_and_stay(child, 0);
}

struct collected_dump collect_dump(struct npuq_group *group)
{
	static struct npuq_dump *dump;
	struct npuq_collected *collected;
	struct collected_dump result;

	must(npuq_collect(group, OPTS(npuq_collect_opts, .folder = scratch_folder()), PATIENCE,
			  &collected));
	npuq_dump_close(dump);
	must(npuq_dump_open(collected->path, &dump));
	result = (struct collected_dump){ *collected->record, textf("%s", collected->path),
					  textf("%s", collected->op_name),
					  textf("%s", collected->summary), dump };
	npuq_collected_free(collected);
	return result;
}

bool tensor_is(const struct npuq_dump_tensor *tensor, enum npuq_dump_mark mark, uint64_t pattern)
{
	return tensor->mark == mark && tensor->tensor.size &&
	       has_pattern(tensor->tensor.data, tensor->tensor.size, pattern);
}

size_t count_paths(const char *pattern)
{
	glob_t found = {};
	size_t count = glob(pattern, 0, NULL, &found) ? 0 : found.gl_pathc;

	globfree(&found);
	return count;
}
