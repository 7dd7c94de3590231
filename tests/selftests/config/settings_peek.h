/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What no public call tells of a group's live settings. */
#ifndef NPUQ_SELFTESTS_SETTINGS_PEEK_H
#define NPUQ_SELFTESTS_SETTINGS_PEEK_H

#include <npuq/group.h>

bool holds_group_lock(struct npuq_group *group);

/* The sum of the blocks' counts of users. */
uint32_t blocks_in_use(struct npuq_group *group);

/* Overwrites the live settings' block. */
void spoil_settings(struct npuq_group *group);

#endif
