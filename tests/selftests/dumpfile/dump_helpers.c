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

const int64_t image_blocked[5] = { 1, 1, 1, 2, 16 }, image_nhwc[4] = { 1, 1, 2, 3 };

struct npuq_dump_tensor blocked_image(enum npuq_role role, bool with_original)
{
	static const float two_pixels[32] = { 1, 2, 3, [16] = 4, 5, 6 };
	struct npuq_dump_tensor each =
		float_row(role, two_pixels, sizeof(two_pixels) / sizeof(float));

	each.tensor.format = NPUQ_FORMAT_NC1HWC0;
	each.tensor.shape = (struct npuq_shape){ image_blocked, 5 };
	each.tensor.original_shape = (struct npuq_shape){ image_nhwc, with_original ? 4 : 0 };
	each.tensor.original_format = NPUQ_FORMAT_NHWC;
	return each;
}

const char *save_bytes(const char *name, const void *data, size_t size)
{
	if (npuq_file_save(scratch_path(name), NPUQ_FILE_REPLACE, data, size))
		abort();
	return scratch_path(name);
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
