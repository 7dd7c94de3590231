/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the fuzz targets share. Each uses what it has parsed, so that a bad result shows. */
#ifndef NPUQ_FUZZ_H
#define NPUQ_FUZZ_H

#include <npuq-command.h>

#include "queue/group_helpers.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Rises with each input that gets past its parser. */
extern size_t inputs_accepted;

/* Both take what a parser gave, which is null if it failed, and free it. */
void use_dbg(struct npuq_dbg *dbg);
void use_config(const struct npuq_dump_config *config);

void use_tensor(const struct npuq_tensor *tensor);

/* For a parser that takes a path. All zeros, but for @name, until it is first used. */
struct input_file {
	const char *name, *path;
	int fd;
};

/* Makes these bytes all of @file, and returns its path. */
const char *path_with(struct input_file *file, const uint8_t *data, size_t size);

/* The bytes of the tests' sample message, made without a group. They last until the next call. */
struct npuq_bytes sample_message_bytes(void);

/* Output that goes nowhere. */
FILE *sink(void);

#endif
