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

void *next_instruction(struct child child);

/* Just before the victim runs an instruction, having run it @earlier_visits times. */
struct point {
	void *instruction;
	unsigned int earlier_visits;
};

/* False if the child got to end_steps() instead. */
bool run_to(struct child child, struct point point);

/* A test puts this at the start of a struct of its own. */
struct kill_scene {
	/* Ends the last round, and returns a victim that has stopped in begin_steps(). */
	struct child (*start)(struct kill_scene *scene);
	/* Whether all is well after its death. */
	bool (*holds)(struct kill_scene *scene);
};

/* Kills at as many of the victim's points as there is time for, spread over all of them. */
bool holds_after_any_kill(struct kill_scene *scene);

#endif
