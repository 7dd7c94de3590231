// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* npuq dbg show: operators as text. Names come last on a line, as they can be of any length. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "command.h"
#include "dbg.h"

#define TYPE_WIDTH 24
#define PIECE 1024

typedef void (*print_op_fn)(const struct npuq_dbg_op *op);

struct npuq_dbg_memory memory_of_op(const struct npuq_dbg_op *op)
{
	return op->memory_count ? op->memory[0] : (struct npuq_dbg_memory){};
}

/* Pads to @width. */
static void print_text(const char *before, struct npuq_text text, int width)
{
	char shown[4 * PIECE + 1];

	fputs(before, stdout);
	for (size_t done = 0; done < text.length; done += PIECE) {
		npuq_printable(shown, sizeof(shown), text.data + done,
			       MIN(PIECE, text.length - done));
		width -= printf("%s", shown);
	}
	printf("%*s", MAX(width, 0), "");
}

static void print_named(const char *before, const char *name, uint32_t number, int width)
{
	if (name)
		printf("%s%-*s", before, width, name);
	else
		printf("%s%-*" PRIu32, before, width, number);
}

static void print_type_and_name(const struct npuq_dbg_op *op)
{
	print_text("  ", op->type, TYPE_WIDTH);
	print_text(" ", op->name, 0);
	putchar('\n');
}

static void print_row(const struct npuq_dbg_op *op)
{
	printf("%6" PRIu32 " %6" PRIu32, op->stream_id, op->task_id);
	print_named("  ", npuq_task_type_name(op->task_type), op->task_type, 8);
	printf(" %3zu %3zu %12" PRIu64, op->input_count, op->output_count, memory_of_op(op).total);
	print_type_and_name(op);
}

static void print_memory_row(const struct npuq_dbg_op *op)
{
	struct npuq_dbg_memory memory = memory_of_op(op);

	printf("%6" PRIu32 " %11" PRIu64 " %11" PRIu64 " %11" PRIu64 " %11" PRIu64 " %11" PRIu64,
	       op->task_id, memory.total, memory.input, memory.output, memory.weight,
	       memory.workspace);
	print_type_and_name(op);
}

static void print_shape(struct npuq_shape shape)
{
	fputs(" [", stdout);
	for (size_t i = 0; i < shape.rank; i++)
		printf("%s%" PRId64, i ? "," : "", shape.dims[i]);
	putchar(']');
}

static void print_layout(enum npuq_dtype dtype, enum npuq_format format)
{
	print_named(" ", npuq_dtype_name(dtype), dtype, 0);
	print_named(" ", npuq_format_name(format), format, 0);
}

static void print_tensor(const struct npuq_dbg_tensor *tensor, bool output, size_t number)
{
	const struct npuq_original *original = &tensor->original;

	printf("  %s %zu:", output ? "output" : "input", number);
	print_layout(tensor->dtype, tensor->format);
	print_shape(tensor->shape);
	if (tensor->size || !npuq_shape_is_unknown(tensor->shape))
		printf(", %" PRIu64 " bytes", tensor->size);
	else
		fputs(", sized at run time", stdout);
	print_named(" in ", npuq_address_type_name(tensor->address_type), tensor->address_type, 0);
	printf(" at %#" PRIx64, tensor->address);
	if (tensor->offset)
		printf(" + %#" PRIx64, tensor->offset);
	fputs("; originally", stdout);
	if (output)
		print_layout(original->dtype, original->format);
	print_shape(original->shape);
	if (original->name.length)
		print_text(" of ", original->name, 0);
	if (original->output_index >= 0)
		printf(", output %" PRId32, original->output_index);
	putchar('\n');
}

static void print_areas(const char *what, const struct npuq_dbg_area *areas, size_t count)
{
	for (size_t i = 0; i < count; i++)
		printf("  %s %zu: %" PRIu64 " bytes at %#" PRIx64 "\n", what, i, areas[i].size,
		       areas[i].address);
}

static void print_details(const struct npuq_dbg_op *op)
{
	print_text("\n", op->name, 0);
	print_text("\n  type: ", op->type, 0);
	printf("%s\n  task: %" PRIu32 " of stream %" PRIu32 " (logical %" PRIu32 ")",
	       op->multi_op ? " (multi-op)" : "", op->task_id, op->stream_id,
	       op->logical_stream_id);
	print_named(", ", npuq_task_type_name(op->task_type), op->task_type, 0);
	printf(", block dim %" PRIu32, op->block_dim);
	for (size_t i = 0; i < op->original_name_count; i++)
		print_text("\n  original name: ", op->original_names[i], 0);
	if (op->l1_subgraph.length)
		print_text("\n  L1 sub-graph: ", op->l1_subgraph, 0);
	putchar('\n');
	for (size_t i = 0; i < op->input_count; i++)
		print_tensor(&op->inputs[i], false, i);
	for (size_t i = 0; i < op->output_count; i++)
		print_tensor(&op->outputs[i], true, i);
	print_areas("workspace", op->workspaces, op->workspace_count);
	print_areas("buffer", op->buffers, op->buffer_count);
	for (size_t i = 0; i < op->memory_count; i++) {
		const struct npuq_dbg_memory *memory = &op->memory[i];

		printf("  memory: %" PRIu64 " bytes (input %" PRIu64 ", output %" PRIu64
		       ", weight %" PRIu64 ", workspace %" PRIu64 ")\n",
		       memory->total, memory->input, memory->output, memory->weight,
		       memory->workspace);
	}
}

static void print_title(const struct npuq_dbg *dbg)
{
	uint32_t count = npuq_dbg_op_count(dbg);

	print_text("Model ", npuq_dbg_model_name(dbg), 0);
	printf(": %" PRIu32 " task%s%s\n", count, count == 1 ? "" : "s",
	       npuq_dbg_is_dynamic(dbg) ? "; dynamic shapes, so find operators by name" : "");
}

static int print_each(const struct npuq_dbg *dbg, struct op_list list, print_op_fn print)
{
	for (size_t i = 0; i < list.count; i++) {
		struct npuq_dbg_op *op;
		int ret = npuq_dbg_op_read(dbg, list.ops[i], &op);

		if (ret)
			return ret;
		print(op);
		npuq_dbg_op_free(op);
	}
	return 0;
}

int print_op_table(const struct npuq_dbg *dbg, struct op_list list)
{
	print_title(dbg);
	printf("%6s %6s  %-8s %3s %3s %12s  %-*s %s\n", "STREAM", "TASK", "ENGINE", "IN", "OUT",
	       "MEMORY", TYPE_WIDTH, "TYPE", "NAME");
	return print_each(dbg, list, print_row);
}

int print_memory_table(const struct npuq_dbg *dbg, struct op_list list)
{
	print_title(dbg);
	printf("%6s %11s %11s %11s %11s %11s  %-*s %s\n", "TASK", "TOTAL", "INPUT", "OUTPUT",
	       "WEIGHT", "WORKSPACE", TYPE_WIDTH, "TYPE", "NAME");
	return print_each(dbg, list, print_memory_row);
}

int print_op_details(const struct npuq_dbg *dbg, struct op_list list)
{
	print_title(dbg);
	return print_each(dbg, list, print_details);
}
