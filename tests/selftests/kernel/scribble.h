/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Members who write what they should not. After any of these, the library must not use the group. */
#ifndef NPUQ_SELFTESTS_SCRIBBLE_H
#define NPUQ_SELFTESTS_SCRIBBLE_H

#include <npuq/group.h>
#include <stdbool.h>

/* Mostly a number at some edge: near 0, near a power of two, or near @limit. */
uint64_t awkward_number(uint64_t *seed, uint64_t limit);

/* Changes a word that the kernel uses, and soon changes it back unless it is to @last. */
void scribble(struct npuq_group *group, uint64_t *seed, bool last);

/* Makes every slot of the queue look filled, whatever the position. */
void make_ring_endless(struct npuq_group *group, uint32_t queue);

/* Makes every run a copy of the first, with all its operators open and overdue. */
void multiply_first_run(struct npuq_group *group);

/* Makes every mbuf this member's, and marks each as an operator's. */
void claim_every_mbuf(struct npuq_group *group);

/* Gives the lock, or else the first run, to a member that does not exist and so never dies. */
void give_lock_to_a_ghost(struct npuq_group *group);
void give_first_run_to_a_ghost(struct npuq_group *group);

#endif
