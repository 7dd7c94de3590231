/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Reading numpy's archives. <npuq-command.h> has the writer. */
#ifndef NPUQ_TENSOR_NPZ_H
#define NPUQ_TENSOR_NPZ_H

#include "common/arena.h"
#include "tensor/npy.h"

struct npuq_npz_array {
	/* As numpy.load() has it, or "" for a message's lone tensor. */
	const char *name;
	struct npuq_npy npy;
};

struct npuq_npz {
	/* In the file's order. */
	struct npuq_npz_array *arrays;
	size_t count;
	/* The text of the member "__meta__", not yet parsed; or null. */
	const char *meta;
};

bool npuq_is_npz(struct npuq_bytes file);

/*
 * Unpacks all of @file into @arena, and checks each checksum. Fails as npuq_npy_parse(), and names
 * the member.
 */
int npuq_npz_parse(struct npuq_bytes file, struct npuq_arena *arena, struct npuq_npz *npz);

#endif
