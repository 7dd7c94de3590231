/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A group as the library knows it, and the way from a handle to its group. */
#ifndef NPUQ_QUEUE_GROUP_H
#define NPUQ_QUEUE_GROUP_H

#include <pthread.h>
#include <stdatomic.h>

#include <npuq/mbuf.h>

#include "backend/backend.h"
#include "common/error.h"
#include "core/mbuf.h"
#include "queue/usage.h"
#include "queue/watch.h"

#define NPUQ_MAX_OPEN_GROUPS 256

/* A struct npuq_mbuf pointer is the group's key above the handle, and points nowhere. */
#define NPUQ_KEY_SHIFT (2 * NPUQ_INDEX_BITS)
_Static_assert(sizeof(struct npuq_mbuf *) == sizeof(uint64_t), "libnpuq needs 64-bit pointers");

/* How many of this member's handles have a queue open, and are on each side of it. */
struct npuq_queue_handles {
	uint32_t open;
	uint32_t sides[NPUQ_SIDES];
};

/* What a later folder keeps with a group. It stands at the start of that folder's own struct. */
struct npuq_group_state {
	struct npuq_group_state *next;
	void (*close)(struct npuq_group *group, struct npuq_group_state *state);
};

struct npuq_group {
	struct npuq_membership membership;
	/* The index in npuq_open_groups, below a count of that entry's uses. */
	uint64_t key;
	/* Never used twice in a process. Like the key, it matches nothing once the group is closed. */
	uint64_t serial;
	bool open;
	/* The program's, and one for each queue, run and model. */
	atomic_uint references;
	char name[NPUQ_GROUP_NAME_SIZE];

	pthread_mutex_t lock;
	struct npuq_queue_handles *queue_handles;
	/* A tsearch() tree of bare buffers. */
	void *buffers;
	/* By mbuf: how often this member keeps its data. Null until it first does. */
	uint32_t *keep_counts;
	/* What a full group's errors last said, and until when a call that polls may repeat it. */
	char advice[NPUQ_ADVICE_SIZE];
	uint64_t advice_expiry;
	struct npuq_watches watches;
	struct npuq_group_state *states;
	/* When to try the records that could not be written again, or 0; and the next pause. */
	_Atomic uint64_t record_retry_time;
	_Atomic uint64_t record_retry_pause_ns;
	/* Another member writes them, whatever the dump settings say. */
	bool leaves_records;

	/* This member's runs. While the lock is held none of them closes. */
	pthread_mutex_t runs_lock;
	struct npuq_run *runs;
};

extern struct npuq_group *npuq_open_groups[NPUQ_MAX_OPEN_GROUPS]
	__attribute__((visibility("hidden")));

/* Yields -EBADF, with its sentence. */
#define npuq_group_closed(group) \
	npuq_fail(-EBADF, "group '%s' is closed, or was opened before a fork", (group)->name)

/* Yields -EIDRM, with its sentence. */
#define npuq_group_removed(group)                                                                  \
	npuq_fail(-EIDRM,                                                                          \
		  "group '%s' was removed, or its files were deleted; close it and open it again", \
		  (group)->name)

/* npuq_group_is_removed(), for a loop that never sleeps: it seldom makes a system call. */
bool npuq_group_poll_removal(struct npuq_group *group);

static inline int npuq_group_check(const struct npuq_group *group)
{
	return likely(group->open) ? 0 : npuq_group_closed(group);
}
/*
 * The group's @size bytes, zeroed at first, that @close tells from its others. Before the group
 * closes they are given to @close, newest first, and freed. Null, with the error set.
 */
struct npuq_group_state *npuq_group_state(struct npuq_group *group, size_t size,
					  void (*close)(struct npuq_group *group,
							struct npuq_group_state *state));

void npuq_group_get(struct npuq_group *group);
void npuq_group_put(struct npuq_group *group);

/* Sets the sentence for -ENOLCK or -ENOBUFS, or else a plain one, and returns @error. */
int npuq_group_fail(struct npuq_group *group, int error, const char *action);

/* The same for what ended a wait for memory. */
int npuq_group_fail_full(struct npuq_group *group, int error);

static inline struct npuq_shm *npuq_shm_of(struct npuq_group *group)
{
	return &group->membership.shm;
}

static inline uint64_t npuq_key_of(const struct npuq_mbuf *mbuf)
{
	return (uintptr_t)mbuf >> NPUQ_KEY_SHIFT;
}

static inline uint64_t npuq_handle_of(const struct npuq_mbuf *mbuf)
{
	return (uintptr_t)mbuf & ((1ULL << NPUQ_KEY_SHIFT) - 1);
}

/* Null unless the mbuf's group is open. */
static inline struct npuq_group *npuq_group_of(const struct npuq_mbuf *mbuf)
{
	struct npuq_group *group = npuq_open_groups[npuq_key_of(mbuf) % NPUQ_MAX_OPEN_GROUPS];

	return likely(group && group->key == npuq_key_of(mbuf)) ? group : NULL;
}

static inline struct npuq_mbuf *npuq_mbuf_pointer(uint64_t key, uint64_t handle)
{
	return (struct npuq_mbuf *)(uintptr_t)(key << NPUQ_KEY_SHIFT | handle);
}

static inline struct npuq_mbuf *npuq_mbuf_for(struct npuq_group *group,
					      const struct npuq_shm_mbuf *mbuf)
{
	return npuq_mbuf_pointer(group->key, npuq_shm_handle(npuq_shm_of(group), mbuf));
}

#endif
