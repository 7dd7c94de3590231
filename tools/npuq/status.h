/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What status and top share. @self is the command's own member, which is left out. */
#ifndef NPUQ_COMMAND_STATUS_H
#define NPUQ_COMMAND_STATUS_H

#include "group.h"

void print_metrics(const struct npuq_status *status, uint32_t self);

/* Each prints a blank line and a section, or nothing. */
void print_reasons(FILE *to, const struct npuq_status *status, bool stuck);
void print_leases(FILE *to, const struct npuq_status *status);
void print_links(FILE *to, const struct npuq_status *status);

/* Prints one frame of top. Rates are over the @seconds since @before, unless that is null. */
void print_frame(FILE *to, const struct npuq_status *status, const struct npuq_status *before,
		 double seconds, uint32_t self);
json_t *frame_json(const struct npuq_status *status, const struct npuq_status *before,
		   double seconds, uint32_t self);

#endif
