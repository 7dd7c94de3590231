// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stdlib.h>

#include <npuq/trigger.h>

#include "collect/record.h"
#include "common/error.h"
#include "queue/group.h"

/* A member's first retry comes at once. Then the pauses double between these. */
#define SHORTEST_RETRY_PAUSE_NS 500000000
#define LONGEST_RETRY_PAUSE_NS 4000000000

void npuq_record_bound(struct npuq_record *record)
{
	record->tensor_count = npuq_min(record->tensor_count, NPUQ_MAX_TENSORS);
	record->op_tensor_count = npuq_min(record->op_tensor_count, record->tensor_count);
	record->recent_count = npuq_min(record->recent_count, NPUQ_MAX_RECENT);
	record->driver_data_size = npuq_min(record->driver_data_size, NPUQ_DRIVER_DATA_SIZE);
	record->comm[NPUQ_COMM_SIZE - 1] = '\0';
	record->member_name[NPUQ_MEMBER_NAME_SIZE - 1] = '\0';
	record->note[NPUQ_NOTE_SIZE - 1] = '\0';
	record->op_name[NPUQ_OP_NAME_SIZE - 1] = '\0';
	record->op_type[NPUQ_OP_TYPE_SIZE - 1] = '\0';
	for (uint32_t i = 0; i < record->tensor_count; i++) {
		struct npuq_record_tensor *tensor = &record->tensors[i];

		tensor->role = npuq_min(tensor->role, NPUQ_WORKSPACE);
		tensor->device.rank = npuq_min(tensor->device.rank, NPUQ_HEAD_MAX_RANK);
		tensor->original.rank = npuq_min(tensor->original.rank, NPUQ_HEAD_MAX_RANK);
	}
}

int64_t npuq_record_retry_ns(struct npuq_group *group)
{
	uint64_t time = group->record_retry_time;

	return time ? (int64_t)npuq_time_until(time) : NPUQ_FOREVER;
}

void npuq_record_hasten_retry(struct npuq_group *group)
{
	if (group->record_retry_time)
		group->record_retry_time = npuq_now();
}

static int claim(struct npuq_group *group, struct npuq_record *record)
{
	struct npuq_membership *membership = &group->membership;
	int ret = membership->backend->record_read(membership, record, 0);

	if (ret != -ENODATA || npuq_record_retry_ns(group))
		return ret;
	group->record_retry_time = 0;
	group->record_retry_pause_ns =
		npuq_min(npuq_max(2 * group->record_retry_pause_ns, SHORTEST_RETRY_PAUSE_NS),
			 LONGEST_RETRY_PAUSE_NS);
	return membership->backend->record_read(membership, record, NPUQ_READ_RETRY);
}

int npuq_record_next(struct npuq_group *group, int64_t timeout_ns, struct npuq_record **out)
{
	struct npuq_wait wait = { group, &group->watches.records, timeout_ns };
	struct npuq_record *record;
	int ret = npuq_group_check(group);

	if (ret)
		return ret;
	record = malloc(sizeof(*record));
	if (!record)
		return npuq_fail_nomem();
	do {
		int64_t retry_ns;

		ret = claim(group, record);
		retry_ns = npuq_record_retry_ns(group);
		wait.longest_sleep_ns = retry_ns < 0 ? 0 : retry_ns + 1;
	} while (ret == -ENODATA && !(ret = npuq_wait(&wait)));
	if (npuq_wait_end(&wait, ret)) {
		free(record);
		return npuq_wait_fail(ret, "group", group->name, "has no record to read");
	}
	npuq_record_bound(record);
	*out = record;
	return 0;
}

const void *npuq_record_bytes(struct npuq_group *group, struct npuq_extent extent)
{
	if (npuq_group_check(group) || !extent.offset)
		return NULL;
	return npuq_shm_at(npuq_shm_of(group), extent.offset, extent.size);
}

static int end_claim(struct npuq_group *group, const struct npuq_record *record, uint32_t flags)
{
	struct npuq_ioc_record_ack request = { record->id, flags };
	struct npuq_membership *membership = &group->membership;

	return npuq_patiently(&membership->shm,
			      membership->backend->record_ack(membership, &request));
}

int npuq_record_acknowledge(struct npuq_group *group, struct npuq_record *record)
{
	int ret = npuq_group_check(group);

	if (!ret)
		ret = end_claim(group, record, 0);
	if (!ret) {
		free(record);
		return 0;
	}
	npuq_record_release(group, record);
	return group->open ? npuq_group_fail(group, ret, "acknowledge a record") : ret;
}

void npuq_record_release(struct npuq_group *group, struct npuq_record *record)
{
	if (record && group->open)
		end_claim(group, record, NPUQ_ACK_KEEP);
	free(record);
}

void npuq_record_defer(struct npuq_group *group, struct npuq_record *record)
{
	if (group->open && !end_claim(group, record, NPUQ_ACK_DEFER))
		group->record_retry_time = npuq_now() + group->record_retry_pause_ns;
	free(record);
}

int npuq_record_fd(struct npuq_group *group)
{
	return npuq_watch_export(group, &group->watches.records);
}
