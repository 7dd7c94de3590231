/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Keeping a member's own deadlines, where no kernel timer does and perhaps no collector runs. */
#ifndef NPUQ_QUEUE_DEADLINE_H
#define NPUQ_QUEUE_DEADLINE_H

#include "queue/group.h"

/* After a run or a worker has set a deadline. On the embedded back end the first starts a thread. */
int npuq_deadlines_keep(struct npuq_group *group);

#endif
