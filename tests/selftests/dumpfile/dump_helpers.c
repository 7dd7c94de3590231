// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <assert.h>
#include <stdlib.h>

#include "dumpfile/dump_helpers.h"

#define MAX_ROW 64

struct npuq_dump_tensor float_row(enum npuq_role role, const float *values, size_t count)
{
	static int64_t lengths[MAX_ROW + 1];

	assert(count <= MAX_ROW);
	lengths[count] = (int64_t)count;
	return (struct npuq_dump_tensor){
		.role = role,
		.tensor = { .dtype = NPUQ_DT_FLOAT,
			    .format = NPUQ_FORMAT_ND,
			    .shape = { &lengths[count], 1 },
			    .data = values,
			    .size = count * sizeof(*values) },
	};
}

const char *save_dump(const char *folder, enum npuq_dump_naming naming,
		      const struct npuq_dump *dump)
{
	const char *kept;
	char *path;

	if (npuq_dump_write(scratch_path(folder), naming, dump, 0, &path))
		abort();
	kept = textf("%s", path);
	free(path);
	return kept;
}

const char *save_tensors(const char *folder, const char *op_name,
			 const struct npuq_dump_tensor *tensors, size_t count)
{
	static uint64_t now = DUMP_TIME;
	const struct npuq_dump dump = { .op_type = "Op",
					.op_name = op_name,
					.time_us = now++,
					.tensors = tensors,
					.tensor_count = count };

	return save_dump(folder, NPUQ_DUMP_NAME_DATA, &dump);
}
