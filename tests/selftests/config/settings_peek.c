// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "config/settings_peek.h"
#include "queue/group.h"

bool holds_group_lock(struct npuq_group *group)
{
	struct npuq_shm *shm = npuq_shm_of(group);

	return READ_ONCE(shm->header->lock) == shm->member;
}

uint32_t blocks_in_use(struct npuq_group *group)
{
	struct npuq_shm *shm = npuq_shm_of(group);
	uint32_t count = 0;

	for (uint32_t i = 1; i < shm->header->block_top; i++)
		count += shm->blocks[i].users;
	return count;
}

void spoil_settings(struct npuq_group *group)
{
	struct npuq_shm *shm = npuq_shm_of(group);
	const struct npuq_shm_block *block = &shm->blocks[shm->header->settings & NPUQ_INDEX_MASK];

	memset((char *)shm->header + block->offset, 0xff, block->size);
}
