// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Opening, closing and looking at queues. transfer.c moves the messages. */
#include <stdlib.h>

#include "common/error.h"
#include "core/failure.h"
#include "core/lease.h"
#include "queue/queue.h"

#define KNOWN_USES                                                                       \
	(NPUQ_PRODUCER | NPUQ_CONSUMER | NPUQ_EXCLUSIVE_WRITER | NPUQ_EXCLUSIVE_READER | \
	 NPUQ_HANGUP)

static int set_name(char name[NPUQ_QUEUE_NAME_SIZE], const char *given)
{
	size_t length = given ? strnlen(given, NPUQ_QUEUE_NAME_SIZE) : 0;

	if (!length)
		return npuq_fail(-EINVAL, "a queue needs a name");
	if (length == NPUQ_QUEUE_NAME_SIZE)
		return npuq_fail(-ENAMETOOLONG, "the queue name '%.32s...' is longer than %d bytes",
				 given, NPUQ_QUEUE_NAME_SIZE - 1);
	memcpy(name, given, length + 1);
	return 0;
}

static int refused(struct npuq_group *group, int error, const struct npuq_ioc_queue_open *request)
{
	const char *name = request->name;

	switch (error) {
	case -ENOENT:
		return npuq_fail(error, "there is no queue '%s' in group '%s'", name, group->name);
	case -EEXIST:
		return npuq_fail(error, "queue '%s' exists already%s", name,
				 request->flags & NPUQ_OPEN_NEW ? "" :
								  ", with another depth or policy");
	case -EBUSY:
		return npuq_fail(error, "queue '%s' is still open in some process", name);
	case -ENFILE:
		return npuq_fail(error, "group '%s' has its limit of %u queues", group->name,
				 npuq_shm_of(group)->queue_count);
	case -EINVAL:
		return npuq_fail(
			error,
			"queue '%s' needs a depth up to %d, one NPUQ_OPEN_ flag at most in flags, only NPUQ_QUEUE_ flags in policy, and the others in use",
			name, NPUQ_MAX_DEPTH);
	default:
		return npuq_group_fail(group, error, "open or remove a queue");
	}
}

/* With the group's lock. -ENOLCK, without a sentence, while the dead are in the way. */
static int attach(struct npuq_queue *queue, enum npuq_side side)
{
	bool exclusive = npuq_queue_is_exclusive(queue, side);
	struct npuq_ring *ring = &queue->ring;
	int ret;

	/* Moving a message cannot fail, so the way to wake the other side is opened now. */
	ret = npuq_shm_wake(ring->shm, npuq_side_event(ring->id, !side));
	if (ret)
		return npuq_group_fail(queue->group, ret, "use a queue");
	if (npuq_ring_attach(ring, side, exclusive)) {
		/* This may be a restart, and the one in the way dead. */
		npuq_backend_reap(&queue->group->membership);
		if (npuq_ring_has_dead_user(ring))
			return -ENOLCK;
		if (npuq_ring_attach(ring, side, exclusive))
			return npuq_fail(-EBUSY, "queue '%s' has %s %s", queue->name,
					 exclusive ? "another" : "an exclusive",
					 side == NPUQ_PRODUCERS ? "writer" : "reader");
	}
	queue->group->queue_handles[ring->id].sides[side]++;
	/* A producer has not been waiting for its own ends. */
	if (side == NPUQ_CONSUMERS && queue->attached[NPUQ_PRODUCERS])
		WRITE_ONCE(ring->ends_had, npuq_ring_end_count(ring));
	queue->attached[side] = true;
	if (side == NPUQ_PRODUCERS)
		queue->plain[side] = !exclusive && !(queue->use & NPUQ_HANGUP) && !ring->policy &&
				     !ring->max_age_ns;
	else
		queue->plain[side] = !ring->max_age_ns;
	return 0;
}

static int try_to_attach(struct npuq_queue *queue, enum npuq_side side)
{
	int ret;

	pthread_mutex_lock(&queue->group->lock);
	ret = queue->attached[side] ? 0 : attach(queue, side);
	pthread_mutex_unlock(&queue->group->lock);
	return ret;
}

static int attach_failed(struct npuq_queue *queue, int error)
{
	return npuq_fail(error,
			 "a stopped member holds up the cleaning after a dead one on queue '%s'",
			 queue->name);
}

int npuq_queue_attach(struct npuq_queue *queue, enum npuq_side side)
{
	int ret = npuq_group_check(queue->group);

	if (ret || queue->attached[side])
		return ret;
	ret = npuq_patiently(queue->ring.shm, try_to_attach(queue, side));
	return ret == -ENOLCK ? attach_failed(queue, ret) : ret;
}

int npuq_queue_attach_within(struct npuq_queue *queue, enum npuq_side side, int64_t timeout_ns)
{
	int ret = npuq_group_check(queue->group);

	if (ret || queue->attached[side])
		return ret;
	for (struct npuq_wait wait = { queue->group, NULL, timeout_ns };
	     (ret = try_to_attach(queue, side)) == -ENOLCK;) {
		ret = npuq_wait_for_lock(&wait);
		if (ret)
			return ret == -EIDRM ? ret : attach_failed(queue, ret);
	}
	return ret;
}

static int check_reader(uint32_t use, uint32_t policy, uint64_t max_age_ns, const char *name)
{
	if (!(use & NPUQ_EXCLUSIVE_READER) || !npuq_policy_drops(policy, max_age_ns))
		return 0;
	return npuq_fail(-EINVAL,
			 "queue '%s' drops messages, so it cannot have an exclusive reader", name);
}

static int take_sides(struct npuq_queue *queue)
{
	struct npuq_ring *ring = &queue->ring;
	int ret;

	for (enum npuq_side side = NPUQ_CONSUMERS; side < NPUQ_SIDES; side++) {
		queue->watches[side].request.event = npuq_side_event(ring->id, side);
		queue->watches[side].request.flags =
			queue->use & NPUQ_HANGUP ? NPUQ_WATCH_HANGUP : 0;
		queue->watches[side].fd = -1;
	}
	ret = check_reader(queue->use, ring->policy, ring->max_age_ns, queue->name);
	if (!ret && queue->use & (NPUQ_CONSUMER | NPUQ_EXCLUSIVE_READER))
		ret = npuq_queue_attach(queue, NPUQ_CONSUMERS);
	if (!ret && queue->use & (NPUQ_PRODUCER | NPUQ_EXCLUSIVE_WRITER))
		ret = npuq_queue_attach(queue, NPUQ_PRODUCERS);
	return ret;
}

/* One try, under the group's lock, so that another handle's close cannot undo it. */
static int open_ring(struct npuq_group *group, struct npuq_ioc_queue_open *request,
		     struct npuq_ring *ring)
{
	int ret;

	pthread_mutex_lock(&group->lock);
	ret = npuq_shm_queue_open(npuq_shm_of(group), request, NPUQ_BY_LIBRARY);
	if (!ret)
		ret = npuq_ring_load(npuq_shm_of(group), request->queue, ring);
	if (!ret)
		group->queue_handles[ring->id].open++;
	pthread_mutex_unlock(&group->lock);
	return ret;
}

int npuq_queue_open_any(struct npuq_group *group, const char *name,
			const struct npuq_queue_opts *opts, struct npuq_queue **out)
{
	struct npuq_ioc_queue_open request = {};
	struct npuq_queue_opts ours;
	struct npuq_queue *queue;
	int ret;

	ret = npuq_group_check(group);
	if (!ret)
		ret = npuq_copy_opts(&ours, sizeof(ours), opts);
	if (!ret)
		ret = set_name(request.name, name);
	if (ret)
		return ret;
	request.flags = ours.flags;
	request.policy = ours.policy;
	request.depth = ours.depth;
	request.max_age_ns = ours.max_age_ns;
	if (ours.use & ~KNOWN_USES)
		return refused(group, -EINVAL, &request);
	ret = check_reader(ours.use, ours.policy, ours.max_age_ns, name);
	if (ret)
		return ret;
	queue = calloc(1, sizeof(*queue));
	if (!queue)
		return npuq_fail_nomem();
	ret = npuq_patiently(npuq_shm_of(group), open_ring(group, &request, &queue->ring));
	if (ret) {
		free(queue);
		return refused(group, ret, &request);
	}
	npuq_group_get(group);
	queue->group = group;
	queue->use = ours.use;
	memcpy(queue->name, request.name, sizeof(queue->name));
	ret = take_sides(queue);
	if (ret)
		npuq_queue_close(queue);
	else
		*out = queue;
	return ret;
}

int npuq_queue_open(struct npuq_group *group, const char *name, const struct npuq_queue_opts *opts,
		    struct npuq_queue **out)
{
	if (name && npuq_is_reserved_name(name))
		return npuq_fail(-EPERM,
				 "queue '%.*s': names that start with '%s' are kept for routes",
				 NPUQ_QUEUE_NAME_SIZE, name, NPUQ_RESERVED_PREFIX);
	return npuq_queue_open_any(group, name, opts, out);
}

void npuq_set_aside_soon(struct npuq_group *group)
{
	struct npuq_shm *shm = npuq_shm_of(group);

	for (uint32_t tries = 1; npuq_set_aside(shm) && tries < NPUQ_SHORT_PAUSES; tries++)
		npuq_shm_pause(shm, tries);
}

static void leave(struct npuq_queue *queue)
{
	struct npuq_queue_handles *handles = &queue->group->queue_handles[queue->ring.id];
	uint32_t slot = queue->ring.shm->slot;

	pthread_mutex_lock(&queue->group->lock);
	if (queue->attached[NPUQ_CONSUMERS] && handles->sides[NPUQ_CONSUMERS] == 1)
		npuq_leases_end(queue->ring.shm, &queue->ring, slot, false);
	for (enum npuq_side side = NPUQ_CONSUMERS; side < NPUQ_SIDES; side++)
		if (queue->attached[side] && !--handles->sides[side])
			npuq_ring_detach(&queue->ring, side, slot, false);
	if (!--handles->open)
		npuq_shm_queue_close(&queue->ring, NPUQ_BY_LIBRARY);
	pthread_mutex_unlock(&queue->group->lock);
	npuq_set_aside_soon(queue->group);
}

void npuq_queue_close(struct npuq_queue *queue)
{
	if (!queue)
		return;
	npuq_watch_unexport(queue->group, &queue->watches[NPUQ_CONSUMERS]);
	npuq_watch_unexport(queue->group, &queue->watches[NPUQ_PRODUCERS]);
	if (queue->group->open)
		leave(queue);
	npuq_group_put(queue->group);
	free(queue);
}

int npuq_queue_remove(struct npuq_group *group, const char *name)
{
	struct npuq_shm *shm = npuq_shm_of(group);
	struct npuq_ioc_queue_open request = {};
	int ret = npuq_group_check(group);

	if (!ret)
		ret = set_name(request.name, name);
	if (ret)
		return ret;
	npuq_backend_reap(&group->membership);
	ret = npuq_patiently(shm, npuq_shm_queue_remove(shm, request.name));
	return ret ? refused(group, ret, &request) : 0;
}

int npuq_queue_readable_fd(struct npuq_queue *queue)
{
	bool is_new = queue->watches[NPUQ_CONSUMERS].fd < 0;
	int fd = npuq_watch_export(queue->group, &queue->watches[NPUQ_CONSUMERS]);

	if (is_new && fd >= 0 && npuq_ring_owes_end(&queue->ring))
		npuq_shm_wake(queue->ring.shm, NPUQ_EVENT_READABLE(queue->ring.id));
	return fd;
}

int npuq_queue_writable_fd(struct npuq_queue *queue)
{
	return npuq_watch_export(queue->group, &queue->watches[NPUQ_PRODUCERS]);
}

static struct npuq_queue_side_stats side_stats(const struct npuq_ioc_side_stats *side)
{
	return (struct npuq_queue_side_stats){ side->members, side->deaths, side->exclusive,
					       side->blocked };
}

void npuq_ring_stats(struct npuq_ring *ring, struct npuq_queue_stats *stats)
{
	struct npuq_ioc_queue_stats now;

	npuq_ring_read_stats(ring, &now);
	*stats = (struct npuq_queue_stats){
		.struct_size = sizeof(*stats),
		.id = now.queue,
		.depth = now.depth,
		.policy = now.policy,
		.length = now.length,
		.max_age_ns = now.max_age_ns,
		.enqueued = now.enqueued,
		.dequeued = now.dequeued,
		.overwritten = now.overwritten,
		.aged_out = now.aged_out,
		.reader_position = now.reader_position,
		.writer_position = now.writer_position,
		.producers = side_stats(&now.producers),
		.consumers = side_stats(&now.consumers),
		.full = now.full,
		.leased = now.leased,
		.returned = now.returned,
		.redelivered = now.redelivered,
		.failed = now.failed,
	};
}

int npuq_queue_stats(struct npuq_queue *queue, struct npuq_queue_stats *stats)
{
	struct npuq_queue_stats ours;
	int ret = npuq_group_check(queue->group);

	if (ret)
		return ret;
	npuq_backend_reap(&queue->group->membership);
	npuq_ring_stats(&queue->ring, &ours);
	return npuq_copy_stats(stats, &ours, sizeof(ours));
}
