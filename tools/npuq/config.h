/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the config commands share. */
#ifndef NPUQ_CONFIG_COMMAND_H
#define NPUQ_CONFIG_COMMAND_H

#include "group.h"

/* Say what settings that are in force, or previewed, do. */
json_t *config_json(const struct npuq_dump_config *config);
void print_config(const struct npuq_dump_config *config);

void warn_of_notes(const struct npuq_dump_config *config);

/* A list that ends with null. */
json_t *lines_json(const char *const *lines);

/* Prints "@label: text" on one line, with control characters spelt out. */
void print_field(const char *label, const char *format, ...) __attribute__((format(printf, 2, 3)));

int run_config_check(int argc, char **argv);

#endif
