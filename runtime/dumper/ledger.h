/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Counting the dumps that were written and lost, and saying so beside them. Thread-safe. */
#ifndef NPUQ_DUMPER_LEDGER_H
#define NPUQ_DUMPER_LEDGER_H

#include "config/config.h"

/* False if @bytes are over the budget. Once one dump is, all later ones are. */
bool npuq_ledger_spend(struct npuq_ledger *ledger, uint64_t bytes);
void npuq_ledger_refund(struct npuq_ledger *ledger, uint64_t bytes);

void npuq_ledger_count_wait(void);
void npuq_ledger_count_written(struct npuq_ledger *ledger);

/*
 * For NPUQ_LOST_FAILED, @error and the thread's last error say why. Returns true if no ledger was
 * unsaved before, so that nobody may be about to save this one.
 */
bool npuq_ledger_count_loss(struct npuq_ledger *ledger, enum npuq_loss why, uint64_t step,
			    int error);

bool npuq_ledgers_unsaved(void);

/* Brings the dropped.*.json files up to date. */
void npuq_ledgers_save(void);

/* The end of npuq_dump_flush(): saves, syncs and reports. */
int npuq_ledgers_settle(struct npuq_dump_counters *counters);

#endif
