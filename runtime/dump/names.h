/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The names of dump files, made and taken apart. */
#ifndef NPUQ_DUMP_NAMES_H
#define NPUQ_DUMP_NAMES_H

#include <npuq/dump.h>

/* Turns an operator's name or type into the form that it takes in a file's name. */
void npuq_dump_sanitise(char *text);

/* The name for @dump, its time moved on by @ticks of the last digit. Null if out of memory. */
char *npuq_dump_file_name(enum npuq_dump_naming naming, const struct npuq_dump *dump,
			  unsigned int ticks);

/* The number that stands in for @name in @folder when that is too long. */
uint64_t npuq_dump_name_hash(enum npuq_dump_naming naming, const char *folder, const char *name);

#endif
