/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the selftests share. A helper that cannot do its job aborts, which fails the test. */
#ifndef NPUQ_SELFTESTS_HELPERS_H
#define NPUQ_SELFTESTS_HELPERS_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* An empty folder of this test's own, removed with the runner's $TMPDIR. */
const char *scratch_folder(void);

/* @name under the scratch folder. */
const char *scratch_path(const char *name);

/* Creates @path and its missing parents. */
void make_folders(const char *path);

/* The whole file, or "" if there is none. */
const char *text_of_file(const char *path);

/* Formats text that lasts until the test ends. */
const char *textf(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The path of @name under $NPUQ_SAMPLES, or null if it is not there. */
const char *sample_path(const char *name);

struct run_result {
	int status;
	const char *out;
	const char *err;
};

/* Runs a program, found on $PATH, to its end. The output lasts until the test ends. */
struct run_result run_program(const char *const *argv);

#define run_npuq(...) run_program((const char *const[]){ "npuq", __VA_ARGS__, NULL })

#define EXPECT_HAS(text, part) EXPECT_NE(NULL, strstr(text, part)) TH_LOG("%s", text)

/* Whether $NPUQ_DEEP asks for more than the quick slice. */
bool is_deep(void);

/* For what qemu-user does not emulate. */
#define NEED_REAL_KERNEL()           \
	if (getenv("NPUQ_EMULATED")) \
	SKIP(return, "qemu-user differs from the kernel here")

/* The next number of the repeatable sequence that @seed stands in. */
uint64_t next_random(uint64_t *seed);

#endif
