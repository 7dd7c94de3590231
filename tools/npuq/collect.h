/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the subcommands that write records share. */
#ifndef NPUQ_COMMAND_COLLECT_H
#define NPUQ_COMMAND_COLLECT_H

#include "command.h"

void store_level(struct argp_state *state, const char *text, const struct command_option *option);

/* The rows for a struct npuq_collect_opts. */
#define COLLECT_OPTIONS(opts)                                                                         \
	TEXT_OPTION(                                                                                  \
		&(opts)->folder, "out", 'o', "DIR",                                                   \
		"Write under DIR/extra-info/data-dump/; default: as the dump settings say, or here"), \
		PARSED_OPTION(store_level, &(opts)->level, "level", 'l', "LEVEL",                     \
			      "brief, norm or detail; default: as the dump settings say, or norm")

/* The dump's path, and its summary. */
void print_collected(FILE *to, const struct npuq_collected *collected);

/* Prints npuq_last_error() and keeps it in @last. A retry that fails as the last one did is no news. */
void report_collect_failure(char *last, size_t size);

#endif
