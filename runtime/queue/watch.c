// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/error.h"
#include "core/heap.h"
#include "queue/group.h"

/* About what a sleep and a wake-up cost. */
#define SPIN_NS 20000
/* Long enough for a sleeper to get going. With less, two members take turns to sleep for ever. */
#define SPIN_AFTER_WAKING_NS 100000
#define YIELD_AFTER_NS 3000
/* Even a call that must not wait outlasts a preempted holder of the lock. */
#define LOCK_GRACE_NS 200000000
/* How often a loop that polls shows that it still waits. */
#define SHOW_INTERVAL_NS 100000000

static _Thread_local int interrupt_fd __attribute__((tls_model("initial-exec"))) = -1;

void npuq_interrupt_on(int fd)
{
	interrupt_fd = fd;
}

void npuq_group_cancel(struct npuq_group *group)
{
	int callers_errno = errno;

	group->watches.cancelled = true;
	if (group->open)
		eventfd_write(group->watches.cancel_fd, 1);
	errno = callers_errno;
}

static void rearm(struct npuq_group *group, int fd, uint32_t event)
{
	group->membership.backend->rewatch(&group->membership, fd, event);
	npuq_shm_arm(npuq_shm_of(group), event);
}

/* The embedded back end reports only changes, so what holds already has to be announced. */
static void announce(struct npuq_group *group, const struct npuq_exported_watch *watch)
{
	npuq_shm_wake(npuq_shm_of(group), watch->request.event);
}

static bool holds(struct npuq_shm *shm, struct npuq_ioc_watch request)
{
	return npuq_shm_is_removed(shm) || npuq_shm_is_ready(shm, request.event) ||
	       (request.flags & NPUQ_WATCH_HANGUP && npuq_shm_is_hung_up(shm, request.event));
}

int npuq_watch_export(struct npuq_group *group, struct npuq_exported_watch *watch)
{
	uint32_t event = watch->request.event;
	int fd = npuq_group_check(group);

	if (fd)
		return fd;
	pthread_mutex_lock(&group->lock);
	fd = watch->fd;
	if (fd < 0) {
		fd = group->membership.backend->watch(&group->membership, watch->request, true);
		if (fd >= 0) {
			watch->fd = fd;
			rearm(group, fd, event);
			if (event == NPUQ_EVENT_MEMORY || holds(npuq_shm_of(group), watch->request))
				announce(group, watch);
		}
	}
	pthread_mutex_unlock(&group->lock);
	return fd < 0 ? npuq_group_fail(group, fd, "open a descriptor to poll") : fd;
}

void npuq_watch_unexport(struct npuq_group *group, struct npuq_exported_watch *watch)
{
	if (watch->fd < 0)
		return;
	if (group->open)
		group->membership.backend->unwatch(&group->membership, watch->fd);
	else
		close(watch->fd);
}

static bool take_idle_watch(struct npuq_watches *watches, struct npuq_watch *watch)
{
	for (unsigned int i = watches->idle_count; i--;) {
		struct npuq_watch *idle = &watches->idle[i];

		if (idle->request.event != watch->request.event ||
		    idle->request.flags != watch->request.flags)
			continue;
		watch->fd = idle->fd;
		memmove(idle, idle + 1, (--watches->idle_count - i) * sizeof(*idle));
		return true;
	}
	return false;
}

/* For a call that ends without having slept. */
static void show_briefly(struct npuq_wait *wait, bool armed)
{
	struct npuq_shm *shm = npuq_shm_of(wait->group);
	uint32_t event = wait->exported->request.event;
	struct npuq_shm_shown_wait *shown;

	if (!npuq_event_blocks(event))
		return;
	if (!armed) {
		uint64_t now = npuq_now_coarse();

		if (now - READ_ONCE(wait->exported->shown_at) < SHOW_INTERVAL_NS)
			return;
		WRITE_ONCE(wait->exported->shown_at, now);
	}
	shown = npuq_shown_begin(shm, event, npuq_now());
	if (shown)
		npuq_shown_linger(shm, &wait->group->watches.lingering, shown, armed);
}

/* Each sleeper needs a watch of its own, since looking at one uses its wake-up up. */
static int take_watch(struct npuq_wait *wait)
{
	struct npuq_membership *membership = &wait->group->membership;

	wait->watch.request = wait->exported->request;
	pthread_mutex_lock(&wait->group->lock);
	wait->has_watch = take_idle_watch(&wait->group->watches, &wait->watch);
	pthread_mutex_unlock(&wait->group->lock);
	if (!wait->has_watch)
		wait->watch.fd = membership->backend->watch(membership, wait->watch.request, false);
	wait->has_watch = wait->watch.fd >= 0;
	wait->shown = npuq_shown_begin(&membership->shm, wait->watch.request.event, wait->start);
	return wait->has_watch ? 0 : wait->watch.fd;
}

static void return_watch(struct npuq_group *group, struct npuq_watch watch)
{
	struct npuq_watches *watches = &group->watches;

	pthread_mutex_lock(&group->lock);
	if (watches->idle_count == NPUQ_IDLE_WATCHES) {
		group->membership.backend->unwatch(&group->membership, watches->idle[0].fd);
		memmove(watches->idle, watches->idle + 1, --watches->idle_count * sizeof(watch));
	}
	watches->idle[watches->idle_count++] = watch;
	pthread_mutex_unlock(&group->lock);
}

static int try_once_more(struct npuq_wait *wait)
{
	struct npuq_ioc_watch request = wait->exported->request;
	int fd = wait->exported->fd;

	if (wait->phase != NPUQ_WAIT_STARTING)
		return -EAGAIN;
	wait->phase = NPUQ_WAIT_ARMED;
	if (fd >= 0) {
		rearm(wait->group, fd, request.event);
		show_briefly(wait, true);
		return 0;
	}
	if (!request.flags && request.event > NPUQ_EVENT_RECORDS)
		return -EAGAIN;
	/* The answer depends on the dead, of whom only a sleeper would hear. */
	npuq_backend_reap(&wait->group->membership);
	return 0;
}

int npuq_sleep_on(struct npuq_group *group, int fd, int64_t timeout_ns)
{
	struct pollfd fds[] = { { fd, POLLIN },
				{ group->watches.cancel_fd, POLLIN },
				{ interrupt_fd, POLLIN } };
	struct timespec timeout = npuq_timespec(timeout_ns);

	if (ppoll(fds, ARRAY_SIZE(fds), timeout_ns < 0 ? NULL : &timeout, NULL) >= 0)
		return fds[2].revents ? -EINTR : 0;
	/* The handler that interrupted us may have cancelled. */
	return group->watches.cancelled ? -ECANCELED : -errno;
}

static int sleep_on_watch(struct npuq_wait *wait, int64_t waited)
{
	int64_t left = wait->timeout_ns < 0 ? NPUQ_FOREVER : wait->timeout_ns - waited;

	if (wait->longest_sleep_ns)
		left = (int64_t)npuq_min(left, wait->longest_sleep_ns);
	wait->phase = NPUQ_WAIT_WOKEN;
	return npuq_sleep_on(wait->group, wait->watch.fd, left);
}

static uint64_t time_waited(struct npuq_wait *wait)
{
	uint64_t now = npuq_now();

	wait->start = wait->start ?: now;
	return now - wait->start;
}

uint64_t npuq_spin_until(uint64_t time)
{
	uint64_t now;

	while ((now = npuq_now()) < time)
		cpu_relax();
	return now;
}

bool npuq_spin(struct npuq_group *group, uint64_t start, uint64_t waited, uint32_t back_off_ns)
{
	uint64_t wake_time = READ_ONCE(group->membership.wake_time);
	bool has_woken = start + waited < wake_time + SPIN_AFTER_WAKING_NS;

	if (waited >= SPIN_NS && !(has_woken && wake_time <= start))
		return false;
	/* With more stages than processors, the one that we woke may be waiting for ours. */
	if (has_woken && waited >= YIELD_AFTER_NS)
		sched_yield();
	npuq_spin_until(start + waited + back_off_ns);
	return true;
}

static bool may_spin(const struct npuq_wait *wait)
{
	return wait->phase != NPUQ_WAIT_WOKEN &&
	       wait->exported->request.event != NPUQ_EVENT_RECORDS;
}

int npuq_wait(struct npuq_wait *wait)
{
	uint64_t waited;
	int ret;

	if (wait->phase == NPUQ_WAIT_LAST)
		return npuq_group_removed(wait->group);
	/* A sleeper hears of deleted files through its watch. */
	if (wait->timeout_ns ? npuq_shm_is_removed(npuq_shm_of(wait->group)) :
			       npuq_group_poll_removal(wait->group)) {
		wait->phase = NPUQ_WAIT_LAST;
		return 0;
	}
	if (!wait->timeout_ns)
		return try_once_more(wait);
	if (wait->group->watches.cancelled)
		return -ECANCELED;
	waited = time_waited(wait);
	if (wait->timeout_ns > 0 && waited >= (uint64_t)wait->timeout_ns)
		return -ETIMEDOUT;
	if (wait->phase == NPUQ_WAIT_ARMED)
		return sleep_on_watch(wait, (int64_t)waited);
	if (may_spin(wait) && npuq_spin(wait->group, wait->start, waited, wait->back_off_ns)) {
		wait->phase = NPUQ_WAIT_SPINNING;
		return 0;
	}
	ret = wait->has_watch ? 0 : take_watch(wait);
	if (ret)
		return ret;
	rearm(wait->group, wait->watch.fd, wait->watch.request.event);
	wait->phase = NPUQ_WAIT_ARMED;
	return 0;
}

/* A holder has its grace only once, however many calls it holds up. */
static bool is_out_of_time(struct npuq_wait *wait)
{
	struct npuq_shm *shm = npuq_shm_of(wait->group);
	uint64_t waited = time_waited(wait), since = npuq_shm_refused_since(shm, shm->slot);

	return wait->timeout_ns >= 0 && waited >= (uint64_t)wait->timeout_ns &&
	       wait->start + waited > npuq_min(since ?: wait->start, wait->start) + LOCK_GRACE_NS;
}

int npuq_wait_for_lock(struct npuq_wait *wait)
{
	if (wait->timeout_ns && wait->group->watches.cancelled)
		return -ECANCELED;
	if (is_out_of_time(wait)) {
		if (wait->lock_tries == NPUQ_SHORT_PAUSES)
			return -ENOLCK;
		/* The holder may have died, which short pauses do not find out. */
		wait->lock_tries = NPUQ_SHORT_PAUSES;
		npuq_backend_reap(&wait->group->membership);
		return 0;
	}
	if (npuq_shm_is_removed(npuq_shm_of(wait->group)) && time_waited(wait) > LOCK_GRACE_NS)
		return npuq_group_removed(wait->group);
	/* The timeout decides how long, so the pauses stop growing. */
	wait->lock_tries = npuq_min(wait->lock_tries + 1, NPUQ_SHORT_PAUSES);
	if (wait->timeout_ns && wait->lock_tries == NPUQ_SHORT_PAUSES) {
		npuq_backend_reap(&wait->group->membership);
		return npuq_sleep_on(wait->group, -1, NPUQ_LONG_PAUSE_NS);
	}
	npuq_shm_pause(npuq_shm_of(wait->group), wait->lock_tries);
	return 0;
}

static void show_outcome(struct npuq_wait *wait, int result)
{
	npuq_lingering *lingering = &wait->group->watches.lingering;
	struct npuq_shm *shm = npuq_shm_of(wait->group);

	if (result != -EAGAIN && result != -ETIMEDOUT && result != -EINTR)
		npuq_shown_end(shm, lingering, wait->shown, wait->exported->request.event);
	else if (wait->shown)
		npuq_shown_linger(shm, lingering, wait->shown, false);
	else
		show_briefly(wait, false);
}

int npuq_wait_end(struct npuq_wait *wait, int result)
{
	show_outcome(wait, result);
	if (wait->has_watch)
		return_watch(wait->group, wait->watch);
	/* The descriptor was quieted too soon: there may be more behind what the last look found. */
	if (!wait->timeout_ns && wait->phase == NPUQ_WAIT_ARMED && result != -EAGAIN &&
	    wait->exported->fd >= 0)
		announce(wait->group, wait->exported);
	return result;
}

int npuq_wait_fail(int error, const char *kind, const char *name, const char *trouble)
{
	/* It has its sentence. */
	if (error == -EIDRM)
		return error;
	if (error == -EAGAIN || error == -ETIMEDOUT)
		return npuq_fail(error, "%s '%s' %s%s", kind, name, trouble,
				 error == -EAGAIN ? "" : ", and the time is up");
	return npuq_fail(error, "%s '%s' %s, and the wait ended: %m", kind, name, trouble);
}

int npuq_group_memory_fd(struct npuq_group *group)
{
	return npuq_watch_export(group, &group->watches.memory);
}
