/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef NPUQ_COLLECT_RECORD_H
#define NPUQ_COLLECT_RECORD_H

#include <npuq/trigger.h>

/* Brings a record's counts and text within their arrays, whatever a member has written. */
void npuq_record_bound(struct npuq_record *record);

#endif
