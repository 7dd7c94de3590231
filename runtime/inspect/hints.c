// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Supplying what a dump does not say, from debug info and from the user. */
#include <inttypes.h>
#include <string.h>

#include "inspect/tree.h"

#define INPUT_TYPE_TILING 7

static bool is_untyped_tensor(const struct npuq_dump_tensor *each)
{
	return each->tensor.dtype == NPUQ_DT_UNDEFINED && each->role <= NPUQ_OUTPUT &&
	       each->input_type != INPUT_TYPE_TILING;
}

/* Only a nano chip keeps the file's ids when it loads a model. Elsewhere a match is chance. */
static uint32_t find_operator(const struct npuq_dump *dump, const struct npuq_name_fields *name,
			      const struct npuq_dbg *dbg)
{
	uint32_t index;

	if (npuq_dbg_find_name(dbg, dump->op_name, &index, 1))
		return index;
	if (!name->has_ids || strcmp(dump->container, "nano") != 0)
		return NPUQ_NO_OP;
	return npuq_dbg_find_task(dbg, dump->stream_id, dump->task_id);
}

static int apply_dbg(struct npuq_reader *reader, const char *path,
		     const struct npuq_name_fields *name, const struct npuq_dbg *dbg)
{
	uint32_t index = find_operator(&reader->dump, name, dbg);
	struct npuq_dbg_op *op;
	int ret;

	if (index == NPUQ_NO_OP) {
		if (!name->npy && strcmp(name->op_type, NPUQ_OVERFLOW_OP_TYPE) != 0)
			npuq_log(NPUQ_LOG_WARNING, "%s: %s", path,
				 name->has_ids && !*name->op_type ?
					 "a brief dump has no name to look up in the .dbg file" :
					 "the .dbg file has no such operator");
		return 0;
	}
	ret = npuq_dbg_op_read(dbg, index, &op);
	if (ret)
		return ret;
	for (size_t i = 0; i < reader->dump.tensor_count && !ret; i++) {
		struct npuq_dump_tensor *each = &reader->tensors[i];
		bool input = each->role == NPUQ_INPUT;
		const struct npuq_dbg_tensor *known = input ? op->inputs : op->outputs;

		if (name->npy || each->role > NPUQ_OUTPUT || each->part ||
		    each->index >= (input ? op->input_count : op->output_count))
			continue;
		if (npuq_is_same_tensor(&each->tensor, &known[each->index]))
			ret = npuq_dump_tensor_describe(&reader->arena, each, &known[each->index]);
		else
			npuq_log(NPUQ_LOG_WARNING, "%s: %s %u is not as the .dbg file describes it",
				 path, npuq_role_name(each->role), each->index);
	}
	npuq_dbg_op_free(op);
	return ret;
}

static bool in_device_layout(const struct npuq_tensor *tensor)
{
	struct npuq_view view;

	return !npuq_tensor_view(tensor, NPUQ_ORDER_ORIGINAL, &view) &&
	       (view.converted || view.caveat);
}

static void apply_hint(struct npuq_tensor *tensor, const struct npuq_dump_hint *hint)
{
	if (hint->dtype != NPUQ_DT_UNDEFINED)
		tensor->dtype = hint->dtype;
	if (hint->shape.rank)
		*(in_device_layout(tensor) ? &tensor->original_shape : &tensor->shape) =
			hint->shape;
}

/* A shape meant for all tensors also serves those that it brings out of a device's layout. */
static bool try_as_original(struct npuq_tensor *tensor, struct npuq_shape shape)
{
	struct npuq_tensor tried = *tensor;
	struct npuq_view view;

	tried.original_shape = shape;
	if (tensor->original_shape.rank || npuq_tensor_view(&tried, NPUQ_ORDER_ORIGINAL, &view) ||
	    !view.converted)
		return false;
	*tensor = tried;
	return true;
}

/* A wrong type or shape would otherwise show part of the bytes as the whole tensor. */
static int check_fit(const struct npuq_tensor *tensor)
{
	uint64_t needed;
	int ret;

	if (tensor->dtype == NPUQ_DT_UNDEFINED)
		return npuq_fail(-EINVAL, "a shape needs a type too");
	if (!tensor->shape.rank)
		return 0;
	ret = npuq_tensor_size(tensor->dtype, tensor->shape.dims, tensor->shape.rank, &needed);
	if (!ret && !npuq_fills_payload(needed, tensor->size))
		return npuq_fail(-EINVAL,
				 "as %s its shape takes %" PRIu64 " bytes, but it has %" PRIu64,
				 npuq_dtype_name(tensor->dtype), needed, tensor->size);
	return ret;
}

static int apply_hints(struct npuq_reader *reader, struct npuq_dump_tensor *each, const char *path,
		       struct npuq_dump_tree *tree)
{
	const struct npuq_dump_tree_opts *opts = &tree->opts;
	struct npuq_tensor hinted;
	bool general = false, targeted = false;
	int ret;

	for (size_t i = 0; i < opts->hint_count; i++)
		if (!opts->hints[i].targeted &&
		    try_as_original(&each->tensor, opts->hints[i].shape))
			tree->hints_matched[i] = true;
	hinted = each->tensor;
	for (size_t i = 0; i < opts->hint_count; i++) {
		if (!opts->hints[i].targeted && is_untyped_tensor(each)) {
			apply_hint(&hinted, &opts->hints[i]);
			tree->hints_matched[i] = general = true;
		}
	}
	for (size_t i = 0; i < opts->hint_count; i++) {
		const struct npuq_dump_hint *hint = &opts->hints[i];

		if (hint->targeted && hint->role == each->role && hint->index == each->index) {
			apply_hint(&hinted, hint);
			tree->hints_matched[i] = targeted = true;
		}
	}
	if (!general && !targeted)
		return 0;
	ret = check_fit(&hinted);
	if (ret) {
		npuq_fail_in_tensor(ret, each);
		if (targeted)
			return ret;
		npuq_log(NPUQ_LOG_WARNING, "%s: %s; it stays untyped", path, npuq_last_error());
		return 0;
	}
	/* Without any shape, a few bytes would read as one padded scalar. */
	if (!hinted.shape.rank && each->tensor.dtype == NPUQ_DT_UNDEFINED &&
	    npuq_dtype_bits(hinted.dtype)) {
		int64_t length = (int64_t)(hinted.size * 8 / npuq_dtype_bits(hinted.dtype));

		ret = npuq_shape_copy(&reader->arena, &hinted.shape,
				      (struct npuq_shape){ &length, 1 });
	}
	each->tensor = hinted;
	return ret;
}

/*
 * CANN records no original format for an input, and a shape such as 1x32x32x32 fits several. An
 * output in the same device layout is the best witness.
 */
static void infer_original_format(struct npuq_reader *reader)
{
	struct npuq_dump_tensor *first = reader->tensors, *end = first + reader->dump.tensor_count;
	const struct npuq_dump_tensor *output = first;

	while (output < end && output->role == NPUQ_INPUT)
		output++;
	for (struct npuq_dump_tensor *input = first; output < end && input < output; input++)
		if (input->tensor.original_format == NPUQ_FORMAT_RESERVED &&
		    input->tensor.format == output->tensor.format &&
		    in_device_layout(&input->tensor))
			input->tensor.original_format = output->tensor.original_format;
}

int npuq_tree_complete(struct npuq_dump_tree *tree, const struct npuq_tree_file *file,
		       struct npuq_reader *reader)
{
	const struct npuq_dump_tree_opts *opts = &tree->opts;
	const struct npuq_name_fields *name = &file->fields;
	const char *path = file->entry.path;
	int ret;

	/* One that has the name of a dump was taken for one. */
	if (reader->dump.recorded && !opts->with_statistics)
		return npuq_damaged("%s: not a dump of tensors, only their statistics", path);
	/* No description can change figures that are already taken. */
	if (reader->dump.recorded)
		return 0;
	ret = opts->dbg ? apply_dbg(reader, path, name, opts->dbg) : 0;
	for (size_t i = 0; opts->hint_count && !name->npy && !ret && i < reader->dump.tensor_count;
	     i++)
		ret = apply_hints(reader, &reader->tensors[i], path, tree);
	if (ret)
		return npuq_fail_in(ret, path);
	for (size_t i = 0; opts->filter_groups && i < reader->dump.tensor_count; i++)
		if (reader->tensors[i].tensor.groups == NPUQ_GROUPS_UNKNOWN)
			reader->tensors[i].tensor.groups = opts->filter_groups;
	infer_original_format(reader);
	return 0;
}
