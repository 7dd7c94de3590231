/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef NPUQ_COMMAND_TRACE_H
#define NPUQ_COMMAND_TRACE_H

#include "group.h"

/* Writes @trace to @path unless that is null, prints its figures, and frees it. Gives the exit status. */
int report_trace(struct npuq_trace *trace, const char *path, bool json);

int trace_record(int argc, char **argv);

#endif
