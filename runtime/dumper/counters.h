/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Counting the dumps that were written and lost, and saying so beside them. Thread-safe. */
#ifndef NPUQ_DUMPER_COUNTERS_H
#define NPUQ_DUMPER_COUNTERS_H

#include "config/config.h"

/* False if @bytes are over the budget. Once one dump is, all later ones are. */
bool npuq_counters_spend(struct npuq_counters *counters, uint64_t bytes);
void npuq_counters_refund(struct npuq_counters *counters, uint64_t bytes);

void npuq_count_wait(void);
void npuq_count_written(struct npuq_counters *counters);

/*
 * For NPUQ_LOST_FAILED, @error and the thread's last error say why. Returns true if no counters were
 * unsaved before, so that nobody may be about to save this one.
 */
bool npuq_count_loss(struct npuq_counters *counters, enum npuq_loss why, uint64_t step, int error);

bool npuq_counters_unsaved(void);

/* Brings the dropped.*.json files up to date. */
void npuq_counters_save(void);

/* The end of npuq_dump_flush(): saves, syncs and reports. */
int npuq_counters_settle(struct npuq_dump_counters *counters);

#endif
