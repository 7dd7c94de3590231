// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stdlib.h>
#include <string.h>

#include "fuzz.h"

/* From a copy of the exact size, since the reader's own memory would hide a read past the end. */
static void use_payload(struct npuq_tensor tensor)
{
	void *copy = malloc(tensor.size);
	char *json;

	require(copy);
	tensor.data = memcpy(copy, tensor.data, tensor.size);
	use_tensor(&tensor);
	if (!npuq_overflow_decode(copy, tensor.size, &json))
		free(json);
	free(copy);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct input_file input = { "Op.op.1.2.1700000000000000" };
	struct npuq_dump *dump;

	if (npuq_dump_open(path_with(&input, data, size), &dump))
		return 0;
	inputs_accepted++;
	fprintf(sink(), "%s%s", dump->op_name, dump->dfx_message);
	for (size_t i = 0; i < dump->attr_count; i++)
		fprintf(sink(), "%s%s", dump->attrs[i].name, dump->attrs[i].value);
	for (size_t i = 0; i < dump->tensor_count; i++)
		if (dump->tensors[i].tensor.data)
			use_payload(dump->tensors[i].tensor);
	npuq_dump_print_stats(sink(), dump, NPUQ_STATS_DEFAULT, "file");
	npuq_dump_close(dump);
	return 0;
}
