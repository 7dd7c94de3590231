// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "fuzz.h"

static int use_operator(void *context, size_t index, const struct npuq_dump *dump)
{
	fprintf(sink(), "%s%s", dump->op_type, dump->op_name);
	for (size_t i = 0; i < dump->tensor_count; i++) {
		if (dump->recorded)
			fprintf(sink(), "%Lg", dump->recorded[i].stats.max);
		else if (dump->tensors[i].tensor.data)
			use_tensor(&dump->tensors[i].tensor);
	}
	return 0;
}

/* Through a tree, which tells the kinds of file apart and takes the operators' names apart. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct npuq_dump_tree_opts opts = { sizeof(opts), .with_npy = true,
						  .with_statistics = true };
	static struct input_file input = { "run" };
	struct npuq_dump_tree *tree;

	if (npuq_dump_tree_open(path_with(&input, data, size), &opts, &tree))
		return 0;
	inputs_accepted += !npuq_dump_tree_visit(tree, use_operator, NULL);
	npuq_dump_tree_close(tree);
	return 0;
}
