/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef NPUQ_PROFILE_NAMES_H
#define NPUQ_PROFILE_NAMES_H

#include <pthread.h>

#include <npuq/names.h>

#include "common/table.h"

struct npuq_names {
	pthread_mutex_t lock;
	/* Each struct npuq_name lies in the headroom of its key. */
	struct npuq_table table;
	/* From ids to indexes, for the names that there were at the last search. */
	struct npuq_table ids;
};

static inline struct npuq_name *npuq_name_at(const struct npuq_names *names, uint32_t index)
{
	return (struct npuq_name *)names->table.entries.items[index].key.data - 1;
}

/* The name that has @text, or null with the error set. A new one gets *@id, or else its own. */
const struct npuq_name *npuq_names_add(struct npuq_names *names, struct npuq_text text,
				       const uint64_t *id);

/* The name of the node whose memory the node @name clears, or empty text. */
struct npuq_text npuq_name_origin(struct npuq_text name);

#endif
