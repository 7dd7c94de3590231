// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stdlib.h>

#include <npuq/status.h>

#include "channel/notes.h"
#include "common/error.h"
#include "core/run.h"
#include "queue/queue.h"
#include "status/stuck.h"

static uint32_t count_open_ops(struct npuq_shm *shm, uint32_t slot)
{
	struct npuq_run_view run;
	uint32_t count = 0;

	for (uint32_t index = npuq_shm_run_top(shm); index--;)
		if (npuq_run_load_for(shm, index, slot, &run))
			for (uint32_t op = 0; op < run.run.op_count; op++)
				count += npuq_op_is_open(run.area, &run.area->ops[op]);
	return count;
}

static int list_members(struct npuq_shm *shm, struct npuq_status *status,
			const struct npuq_usage *usage)
{
	for (uint32_t slot = NPUQ_MAX_MEMBERS; --slot;) {
		const struct npuq_shm_member *member = npuq_shm_member(shm, slot);
		uint64_t word = npuq_observe(&member->status);
		struct npuq_member_status *entry;

		if (npuq_status_life(word) == NPUQ_VACANT)
			continue;
		entry = malloc(sizeof(*entry));
		if (!entry)
			return -ENOMEM;
		*entry = (struct npuq_member_status){
			.next = status->members,
			.id = word,
			.pid = member->pid,
			.alive = npuq_status_life(word) == NPUQ_ALIVE,
			.open_ops = count_open_ops(shm, slot),
			.holds = usage->members[slot],
		};
		memcpy(entry->comm, member->comm, sizeof(entry->comm) - 1);
		memcpy(entry->name, member->name, sizeof(entry->name) - 1);
		status->members = entry;
	}
	return 0;
}

static int list_senders(struct npuq_ring *ring, struct npuq_status *status)
{
	const struct npuq_roster *roster = npuq_ring_annex(ring, sizeof(*roster));

	if (!roster || !npuq_side_has_channel(ring->shm, &ring->queue->sides[NPUQ_PRODUCERS]))
		return 0;
	for (uint32_t index = NPUQ_MAX_SENDERS; index--;) {
		struct npuq_sender_entry known = roster->entries[index];
		struct npuq_sender_status *entry;
		uint64_t now = npuq_now();

		if (!known.origin || known.replaced)
			continue;
		entry = malloc(sizeof(*entry));
		if (!entry)
			return -ENOMEM;
		*entry = (struct npuq_sender_status){
			.next = status->senders,
			.queue = status->queues,
			.id = known.origin,
			.linked = known.linked,
			.ended = npuq_entry_has_ended(&known),
			.age_ns = now - npuq_min(known.since, now),
			.enqueued = known.enqueued,
			.dropped = known.dropped,
		};
		memcpy(entry->name, known.name, sizeof(entry->name) - 1);
		memcpy(entry->address, known.address, sizeof(entry->address) - 1);
		status->senders = entry;
	}
	return 0;
}

static int list_queues(struct npuq_shm *shm, struct npuq_status *status,
		       const struct npuq_usage *usage)
{
	for (uint32_t id = npuq_shm_queue_top(shm); id--;) {
		struct npuq_queue_status *entry;
		struct npuq_ring ring;

		if (npuq_ring_load(shm, id, &ring))
			continue;
		entry = calloc(1, sizeof(*entry));
		if (!entry)
			return -ENOMEM;
		entry->next = status->queues;
		memcpy(entry->name, ring.queue->name, sizeof(entry->name) - 1);
		npuq_ring_stats(&ring, &entry->stats);
		entry->holds = usage->queues[id];
		status->queues = entry;
		if (list_senders(&ring, status))
			return -ENOMEM;
	}
	return 0;
}

int npuq_group_status(struct npuq_group *group, struct npuq_status **out)
{
	struct npuq_membership *membership = &group->membership;
	struct npuq_shm *shm = &membership->shm;
	struct npuq_ioc_group_status backend;
	struct npuq_status *status;
	struct npuq_usage *usage;
	int ret = npuq_group_check(group);

	if (ret)
		return ret;
	ret = membership->backend->status(membership, &backend);
	if (ret)
		return npuq_group_fail(group, ret, "read the status");
	status = malloc(sizeof(*status));
	if (!status)
		return npuq_fail_nomem();
	*status = (struct npuq_status){
		.backend = membership->backend->name,
		.size = shm->geometry.size,
		.max_mbufs = shm->geometry.max_mbufs,
		.uid = backend.uid,
		.gid = backend.gid,
		.mode = backend.mode,
		.mbufs_in_use = backend.tensors_pinned,
		.records_pending = backend.records_pending,
		.records_dropped = backend.records_dropped,
		.reports_unmatched = backend.reports_unmatched,
		.members_died = READ_ONCE(shm->header->members_died),
		.mbufs_lost = READ_ONCE(shm->header->mbufs_lost),
		.tracer = npuq_session(shm) ? READ_ONCE(shm->header->tracing.tracer) : 0,
	};
	memcpy(status->name, group->name, sizeof(status->name));
	usage = npuq_usage_count(shm);
	if (!usage || list_members(shm, status, usage) || list_queues(shm, status, usage) ||
	    npuq_status_explain(shm, status, usage)) {
		npuq_status_free(status);
		ret = npuq_fail_nomem();
	} else {
		status->mbufs_in_use += usage->mbufs;
		status->memory = usage->memory;
		status->bytes_in_use = status->size - usage->memory.free;
		*out = status;
	}
	free(usage);
	return ret;
}

void npuq_status_free(struct npuq_status *status)
{
	if (!status)
		return;
	for (struct npuq_member_status *member = status->members, *next; member; member = next) {
		next = member->next;
		free(member->activity);
		free(member);
	}
	for (struct npuq_queue_status *queue = status->queues, *next; queue; queue = next) {
		next = queue->next;
		free(queue->why);
		free(queue);
	}
	for (struct npuq_sender_status *sender = status->senders, *next; sender; sender = next) {
		next = sender->next;
		free(sender);
	}
	free(status);
}
