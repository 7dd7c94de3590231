// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* How long the kernel waits and works on what a mapping says. */
#include <linux/delay.h>

#include "core/ring.h"
#include "view.h"

#define LOCK_TRIES 32
#define STEPS_PER_RESCHED 1024

static const u32 budgets[NPUQ_BUDGETS] = {
	[NPUQ_RING_STEPS] = NPUQ_RING_TRIES,
	/* Apart, so that looks at shares never cut short a search of a ring. */
	[NPUQ_SHARE_STEPS] = NPUQ_RING_TRIES,
	/* Enough to put 32 full runs in order, which is 512 times what the records can hold. */
	[NPUQ_RUN_STEPS] = 32 * NPUQ_MAX_OPEN_OPS * NPUQ_MAX_OPEN_OPS,
	/* Each needs a death of its own. */
	[NPUQ_TAKEOVERS] = 4,
};

bool npuq_shm_spend_budget(struct npuq_shm *shm, enum npuq_budget budget, u32 steps)
{
	u32 *spent = &npuq_view_of(shm)->spent[budget];

	if (*spent >= budgets[budget])
		return false;
	if (*spent % STEPS_PER_RESCHED + steps >= STEPS_PER_RESCHED)
		cond_resched();
	*spent += steps;
	return true;
}

bool npuq_shm_pause(struct npuq_shm *shm, u32 tries)
{
	if (npuq_view_of(shm)->nowait || tries > LOCK_TRIES || fatal_signal_pending(current))
		return false;
	usleep_range(100, 200);
	return true;
}
