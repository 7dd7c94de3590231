/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef NPUQ_PROFILE_NAMES_H
#define NPUQ_PROFILE_NAMES_H

#include <pthread.h>

#include "profile/table.h"

struct npuq_names {
	pthread_mutex_t lock;
	struct npuq_table table;
	/* Its keys are ids, and each entry's own id is the index of the last name that has it. */
	struct npuq_table ids;
	/* For each name that finding has got to: the next with its id, the last leading to the first. */
	struct npuq_growbuf rings;
};

/* The name of the node whose memory the node @name clears, or empty text. */
struct npuq_text npuq_name_origin(struct npuq_text name);

#endif
