/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the tests of dump settings share. */
#ifndef NPUQ_SELFTESTS_CONFIG_HELPERS_H
#define NPUQ_SELFTESTS_CONFIG_HELPERS_H

#include <npuq.h>

#include "helpers.h"

/* Moves to an empty folder and unsets the variables that bear on dumps. Returns the folder. */
const char *start_without_settings(void);

/* With " for each '. It lasts until the test ends. */
const char *double_quoted(const char *json);

/* The same, wrapped in {"dump": {...}}. */
const char *acl_json(const char *settings);

/* Saves acl_json() as acl.json in the working folder, and returns that name. */
const char *save_acl_json(const char *settings);

int parse_settings(const char *settings, const struct npuq_dump_config **out);

/* The lines of a list that ends with null, each followed by a newline. */
const char *joined(const char *const *lines);

#endif
