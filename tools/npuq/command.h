/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the subcommands share. */
#ifndef NPUQ_COMMAND_H
#define NPUQ_COMMAND_H

#include <stdlib.h>

#include <npuq-command.h>
#include <npuq.h>

#include "options.h"
#include "output.h"

#define EXIT_USAGE 2
#define FILE_IS_MISSING "give a FILE"

struct command {
	const char *name;
	const char *summary;
	/* argv[0] is the whole command, such as "npuq dbg show". Returns the exit status. */
	int (*run)(int argc, char **argv);
};

/* Runs the entry of @commands, which ends with an empty one, that argv[1] names. */
int run_command(const struct command *commands, const char *summary, int argc, char **argv);

/* Both print to stderr and return EXIT_FAILURE; the second prints npuq_last_error(). */
int fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
int fail_library(void);

int64_t monotonic_ns(void);

int run_channel(int argc, char **argv);
int run_collect(int argc, char **argv);
int run_config(int argc, char **argv);
int run_dbg(int argc, char **argv);
int run_dump(int argc, char **argv);
int run_group(int argc, char **argv);
int run_queue(int argc, char **argv);
int run_recv(int argc, char **argv);
int run_route(int argc, char **argv);
int run_send(int argc, char **argv);
int run_status(int argc, char **argv);
int run_top(int argc, char **argv);
int run_trace(int argc, char **argv);
int run_trigger(int argc, char **argv);
int run_watched(int argc, char **argv);

#endif
