/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Reading numpy's files. */
#ifndef NPUQ_TENSOR_NPY_H
#define NPUQ_TENSOR_NPY_H

#include <npuq/values.h>

/* numpy's own limit. */
#define NPUQ_NPY_MAX_RANK 32

/* A tensor, and the memory that it points into besides the file's. */
struct npuq_npy {
	struct npuq_tensor tensor;
	int64_t dims[NPUQ_NPY_MAX_RANK];
	/* An array in Fortran order is copied into C order. The caller frees this. */
	void *copy;
};

bool npuq_is_npy(struct npuq_bytes file);

/* Fails with -EBADMSG for a damaged file, and with -ENOTSUP for a type without an equal here. */
int npuq_npy_parse(struct npuq_bytes file, struct npuq_npy *npy);

#endif
