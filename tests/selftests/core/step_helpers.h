/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Running a child one instruction at a time. */
#ifndef NPUQ_SELFTESTS_STEP_HELPERS_H
#define NPUQ_SELFTESTS_STEP_HELPERS_H

#include "queue/group_helpers.h"

bool can_trace(void);

#define NEED_PTRACE()     \
	if (!can_trace()) \
	SKIP(return, "ptrace is not allowed here")

/* For the child: where its parent's steps begin, and where they end. */
void begin_steps(void);
_Noreturn void end_steps(void);

/* Waits for the child to stop, and returns the signal that stopped it. */
int stop_signal(struct child child);

/*
 * Runs one instruction. False once the child has got to end_steps(). From the first step on, the
 * caller and its new children stay on one processor.
 */
bool step(struct child child);

#endif
