/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Reading numpy's archives. <npuq-command.h> has the writer. */
#ifndef NPUQ_TENSOR_NPZ_H
#define NPUQ_TENSOR_NPZ_H

#include <pthread.h>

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

/* An archive whose arrays are unpacked one at a time, by any thread. */
struct npuq_npz_archive {
	/* In the file's order, without "__meta__". The names are as numpy.load() has them. */
	struct npuq_npz_member {
		const char *name;
		uint64_t index;
	} * members;
	size_t count;
	/* Of "__meta__", or -1. */
	int64_t meta_index;
	struct zip *zip;
	pthread_mutex_t lock;
};

/* @out lies in @arena, and @file must last until it is closed, which follows a failure too. */
int npuq_npz_open(struct npuq_bytes file, struct npuq_arena *arena, struct npuq_npz_archive **out);
/* @archive may be null. */
void npuq_npz_close(struct npuq_npz_archive *archive);

/* Unpacks members[@place] into @arena, and fails as npuq_npz_parse(). */
int npuq_npz_read(struct npuq_npz_archive *archive, size_t place, struct npuq_arena *arena,
		  struct npuq_npz_array *out);

#endif
