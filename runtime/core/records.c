// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "records.h"
#include "event.h"
#include "heap.h"
#include "queue.h"
#include "share.h"

static __u64 status_of(__u64 id, __u32 claimant)
{
	return id * NPUQ_MAX_MEMBERS + claimant;
}

struct npuq_shm_record *npuq_records_reserve(struct npuq_shm *shm)
{
	for (__u32 i = 0; i < NPUQ_MAX_RECORDS; i++)
		if (!READ_ONCE(shm->records->slots[i].status))
			return &shm->records->slots[i];
	npuq_fetch_add(&shm->records->dropped, 1);
	return NULL;
}

struct npuq_extent npuq_records_pin(struct npuq_shm *shm, struct npuq_shm_record *slot, __u32 pin,
				    struct npuq_shm_mbuf *mbuf, __u64 offset, __u64 size)
{
	struct npuq_extent bytes = { npuq_shm_place(shm, mbuf) + offset, size };

	if (!npuq_shm_at(shm, bytes.offset, size))
		return (struct npuq_extent){};
	slot->pins[pin] = READ_ONCE(mbuf->block);
	return bytes;
}

/* Keeps the block of @pin, unless that takes records past @most bytes. False if it was let go. */
static bool keep(struct npuq_shm *shm, struct npuq_shm_record *slot, __u32 pin, __u64 most)
{
	struct npuq_shm_block *block = npuq_shm_block(shm, slot->pins[pin]);
	__u64 bytes = npuq_block_mark_recorded(shm, slot->pins[pin]);

	if (bytes && shm->header->data_recorded + bytes > most) {
		WRITE_ONCE(block->recorded, false);
		slot->pins[pin] = 0;
		return false;
	}
	block->users++;
	WRITE_ONCE(shm->header->data_recorded, shm->header->data_recorded + bytes);
	return true;
}

/*
 * With no collector, records must still leave a restarted stage its memory. They get a quarter of
 * the group. The first gets up to half, but only of what is spare: the stage will need all that it
 * has now, and a queue fills to its share meanwhile.
 */
static __u64 most_for_tensors(struct npuq_shm *shm, const struct npuq_record *record)
{
	__u64 size = shm->geometry.size, least = size / 4, spare = size - shm->header->data_used;

	if (shm->header->data_recorded)
		return least;
	if (record->cause == NPUQ_CAUSE_REQUEST || record->cause == NPUQ_CAUSE_EXCEPTION ||
	    record->cause == NPUQ_CAUSE_DEVICE) {
		/* A program that asks gets its first tensor, however full the group is just then. */
		least = npuq_max(least, npuq_align(record->tensors[0].bytes.size, NPUQ_LINE));
		/* Snapshots are in use already, and are no part of what the stage needs. */
		for (__u32 i = 0; i < NPUQ_MAX_TENSORS; i++)
			if (record->tensors[i].evidence == NPUQ_EVIDENCE_EXACT)
				spare += record->tensors[i].bytes.size;
	}
	return npuq_min(size / 2, npuq_max(least, spare - spare / (NPUQ_SHARE_DIVISOR + 1)));
}

void npuq_records_commit(struct npuq_shm *shm, struct npuq_shm_record *slot)
{
	__u64 most = most_for_tensors(shm, &slot->record);
	__u32 tensors = 0;

	if (slot->pins[NPUQ_MODEL_PIN] && !keep(shm, slot, NPUQ_MODEL_PIN, shm->geometry.size / 2))
		slot->record.model = (struct npuq_extent){};
	for (__u32 i = 0; i < NPUQ_MAX_TENSORS; i++) {
		if (!slot->pins[i])
			continue;
		if (keep(shm, slot, i, most)) {
			tensors++;
			continue;
		}
		slot->record.tensors[i].bytes.offset = 0;
		slot->record.tensors[i].evidence = NPUQ_EVIDENCE_MISSING;
		slot->record.tensors_not_kept++;
	}
	WRITE_ONCE(slot->tensors_pinned, tensors);
	for (__u32 i = 0; i < NPUQ_MAX_MEMBERS / 64; i++)
		WRITE_ONCE(slot->deferred_by.bits[i], 0);
	slot->record.dropped_before = READ_ONCE(shm->records->dropped);
	slot->record.id = ++shm->records->last_id;
	npuq_shm_recorded(shm, &slot->record);
	npuq_cas(&slot->status, 0, status_of(slot->record.id, 0));
	npuq_shm_notify_group(shm, NPUQ_EVENT_RECORDS);
}

struct npuq_shm_record *npuq_records_oldest_unclaimed(struct npuq_shm *shm)
{
	struct npuq_shm_record *oldest = NULL;
	__u64 lowest = ~0ULL;

	for (__u32 i = 0; i < NPUQ_MAX_RECORDS; i++) {
		__u64 status = npuq_observe(&shm->records->slots[i].status);

		if (status && !npuq_member_slot(status) && status < lowest &&
		    !npuq_members_has(&shm->records->slots[i].deferred_by, shm->slot)) {
			lowest = status;
			oldest = &shm->records->slots[i];
		}
	}
	return oldest;
}

static void end_deferrals(struct npuq_shm *shm, __u32 member_slot)
{
	for (__u32 i = 0; i < NPUQ_MAX_RECORDS; i++)
		npuq_members_remove(&shm->records->slots[i].deferred_by, member_slot);
}

const struct npuq_record *npuq_records_claim(struct npuq_shm *shm, __u32 flags)
{
	if (flags & NPUQ_READ_RETRY) {
		end_deferrals(shm, shm->slot);
		npuq_shm_notify_group(shm, NPUQ_EVENT_RECORDS);
	}
	for (__u32 try = 0; try < NPUQ_MAX_RECORDS; try++) {
		struct npuq_shm_record *slot = npuq_records_oldest_unclaimed(shm);
		__u64 id;

		if (!slot)
			break;
		id = READ_ONCE(slot->status) / NPUQ_MAX_MEMBERS;
		if (id && npuq_cas(&slot->status, status_of(id, 0), status_of(id, shm->slot)))
			return &slot->record;
	}
	return NULL;
}

static int forget(struct npuq_shm *shm, struct npuq_shm_record *slot, __u64 claimed)
{
	bool ours;

	if (npuq_shm_lock(shm))
		return -ENOLCK;
	ours = npuq_cas(&slot->status, claimed, 0);
	for (__u32 pin = 0; ours && pin < NPUQ_PINS; pin++)
		if (slot->pins[pin])
			npuq_block_put(shm, slot->pins[pin]);
	npuq_shm_count_recorded(shm);
	npuq_shm_unlock(shm);
	/* Pairs with npuq_shm_arm(). */
	smp_mb();
	npuq_shm_notify_group(shm, NPUQ_EVENT_MEMORY);
	npuq_share_notify_freed(shm, shm->geometry.size);
	return ours ? 0 : -ENOENT;
}

int npuq_records_ack(struct npuq_shm *shm, const struct npuq_ioc_record_ack *request)
{
	__u64 claimed = status_of(request->id, shm->slot);

	if (request->flags & ~(NPUQ_ACK_KEEP | NPUQ_ACK_DEFER) || request->pad)
		return -EINVAL;
	for (__u32 i = 0; i < NPUQ_MAX_RECORDS; i++) {
		struct npuq_shm_record *slot = &shm->records->slots[i];

		if (READ_ONCE(slot->status) != claimed || slot->record.id != request->id)
			continue;
		if (!request->flags)
			return forget(shm, slot, claimed);
		if (request->flags & NPUQ_ACK_DEFER)
			npuq_members_add(&slot->deferred_by, shm->slot);
		npuq_cas(&slot->status, claimed, status_of(request->id, 0));
		npuq_shm_notify_group(shm, NPUQ_EVENT_RECORDS);
		return 0;
	}
	return -ENOENT;
}

void npuq_records_release_claims(struct npuq_shm *shm, __u32 slot)
{
	end_deferrals(shm, slot);
	for (__u32 i = 0; i < NPUQ_MAX_RECORDS; i++) {
		__u64 *word = &shm->records->slots[i].status, status = READ_ONCE(*word);

		if (npuq_member_slot(status) == slot)
			npuq_cas(word, status, status - slot);
	}
}

void npuq_records_count(struct npuq_shm *shm, struct npuq_ioc_group_status *status)
{
	status->records_dropped = READ_ONCE(shm->records->dropped);
	for (__u32 i = 0; i < NPUQ_MAX_RECORDS; i++) {
		struct npuq_shm_record *slot = &shm->records->slots[i];

		if (!npuq_observe(&slot->status))
			continue;
		status->records_pending++;
		status->tensors_pinned += READ_ONCE(slot->tensors_pinned);
	}
}
