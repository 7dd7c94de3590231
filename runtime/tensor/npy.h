/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* numpy's files of one array. */
#ifndef NPUQ_TENSOR_NPY_H
#define NPUQ_TENSOR_NPY_H

#include <npuq-command.h>

/* numpy's own limit. */
#define NPUQ_NPY_MAX_RANK 32

/* A tensor, and the memory that it points into besides the file's. */
struct npuq_npy {
	struct npuq_tensor tensor;
	int64_t dims[NPUQ_NPY_MAX_RANK];
	/* An array in Fortran order is copied into C order. The caller frees this. */
	void *copy;
	/* The file's bytes after the array. */
	size_t unread;
};

bool npuq_is_npy(struct npuq_bytes file);

/*
 * Unless @desc is null, it takes the place of what the header says. Fails with -EBADMSG for a
 * damaged file, and with -ENOTSUP for a type without an equal here.
 */
int npuq_npy_parse_as(struct npuq_bytes file, const struct npuq_tensor_desc *desc,
		      struct npuq_npy *npy);

static inline int npuq_npy_parse(struct npuq_bytes file, struct npuq_npy *npy)
{
	return npuq_npy_parse_as(file, NULL, npy);
}

/* Of a file that holds one string: bytes, or if @wide UTF-32. Zeros may follow it. */
int npuq_npy_parse_string(struct npuq_bytes file, struct npuq_bytes *string, bool *wide);

/* As npuq_npy_header(), for a type that numpy lacks: it will take the elements for no numbers. */
int npuq_npy_opaque_header(const struct npuq_tensor_desc *desc, char header[NPUQ_NPY_HEADER_SIZE]);

/* For one string of bytes. Returns the header's length. */
size_t npuq_npy_string_header(size_t length, char header[NPUQ_NPY_HEADER_SIZE]);

#endif
