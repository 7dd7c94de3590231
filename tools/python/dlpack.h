/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* DLPack's ABI, as of version 1.1. Debian 11 and 12 have no header that knows versioned tensors. */
#ifndef NPUQ_PYTHON_DLPACK_H
#define NPUQ_PYTHON_DLPACK_H

#include <stdint.h>

#define DLPACK_MAJOR 1
#define DLPACK_MINOR 1
#define DLPACK_READ_ONLY 1
#define DLPACK_IS_COPY 2

/* A capsule has these names until someone takes its tensor over. */
#define DLPACK_CAPSULE "dltensor"
#define DLPACK_VERSIONED_CAPSULE "dltensor_versioned"

enum dlpack_device {
	DLPACK_CPU = 1,
	DLPACK_CUDA_HOST = 3,
	DLPACK_ROCM_HOST = 11,
};

enum dlpack_code {
	DLPACK_INT = 0,
	DLPACK_UINT = 1,
	DLPACK_FLOAT = 2,
	DLPACK_BFLOAT = 4,
	DLPACK_COMPLEX = 5,
	DLPACK_BOOL = 6,
	DLPACK_FLOAT8_E4M3FN = 10,
	DLPACK_FLOAT8_E5M2 = 12,
	DLPACK_FLOAT8_E8M0 = 14,
};

struct dlpack_tensor {
	char *data;
	int32_t device_type;
	int32_t device_id;
	int32_t rank;
	uint8_t code;
	uint8_t bits;
	uint16_t lanes;
	int64_t *dims;
	/* In elements. Null stands for C order. */
	int64_t *strides;
	uint64_t byte_offset;
};

struct dlpack_managed {
	struct dlpack_tensor tensor;
	void *context;
	void (*deleter)(struct dlpack_managed *self);
};

struct dlpack_versioned {
	uint32_t major;
	uint32_t minor;
	void *context;
	void (*deleter)(struct dlpack_versioned *self);
	uint64_t flags;
	struct dlpack_tensor tensor;
};

#endif
