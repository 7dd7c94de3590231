/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Where a subcommand's results go, and how users' text is put into them. */
#ifndef NPUQ_COMMAND_OUTPUT_H
#define NPUQ_COMMAND_OUTPUT_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "../json/forms.h"

/* Whether @path, which may be null, is "-". */
bool is_stdout(const char *path);

/* Has @print fill the file @path, whole or not at all; "-" is stdout. Returns the exit status. */
int print_to_file(const char *path, int (*print)(FILE *to, void *context), void *context);

/* Prints @text through npuq_printable(). */
void print_safely(FILE *to, const char *text);

/* Prints @json to stdout and releases it. Returns the exit status. */
int print_json(json_t *json);

/* Prints @json on one line and releases it. */
void print_json_line(FILE *to, json_t *json);

#endif
