// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Who is alive, without a daemon. A member holds its slot's FIFO open for writing, and locked. When
 * it dies the lock comes free and then the others see a hang-up; whoever gets the lock cleans up.
 */
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "backend/embedded.h"
#include "common/error.h"
#include "core/capture.h"
#include "core/member.h"

#define RETRY_NS 20000000

static bool is_vacant(struct npuq_shm *shm, uint32_t slot)
{
	return npuq_status_life(npuq_observe(&npuq_shm_member(shm, slot)->status)) == NPUQ_VACANT;
}

static int follow(struct npuq_embedded *embedded, uint32_t slot)
{
	struct epoll_event hang_up = { .events = EPOLLET };
	int fd = embedded->fifos[slot], ret;

	if (fd >= 0)
		return fd;
	fd = npuq_folder_open_fifo(embedded->folder, slot, O_RDONLY);
	if (fd < 0)
		return fd;
	if (epoll_ctl(embedded->news, EPOLL_CTL_ADD, fd, &hang_up)) {
		ret = -errno;
		close(fd);
		return ret;
	}
	embedded->fifos[slot] = fd;
	return fd;
}

/* Returns false if something is left for later. */
static bool reap(struct npuq_membership *self)
{
	struct npuq_embedded *embedded = self->embedded;
	struct npuq_shm *shm = &self->shm;
	bool locked[NPUQ_MAX_MEMBERS] = {}, done = true;

	/* All are declared dead first, since one may hold the lock that another's record needs. */
	for (uint32_t slot = 1; slot < NPUQ_MAX_MEMBERS; slot++) {
		int fd;

		if (slot == shm->slot || is_vacant(shm, slot))
			continue;
		fd = follow(embedded, slot);
		done &= fd >= 0;
		/* Shared at first, so that whoever finds it locked can tell us from its owner. */
		if (fd >= 0 && !flock(fd, LOCK_SH | LOCK_NB)) {
			if (!is_vacant(shm, slot))
				npuq_shm_declare_dead(shm, slot);
			locked[slot] = !flock(fd, LOCK_EX | LOCK_NB);
			if (!locked[slot])
				flock(fd, LOCK_UN);
		}
		/* Another member is at it, and may give up or stop. */
		if (!locked[slot] &&
		    npuq_status_life(npuq_shm_member(shm, slot)->status) == NPUQ_DEAD)
			done = false;
	}
	for (uint32_t slot = 1; slot < NPUQ_MAX_MEMBERS; slot++) {
		if (!locked[slot])
			continue;
		if (is_vacant(shm, slot) || !npuq_shm_recover(shm, slot, true))
			npuq_shm_vacate(shm, slot);
		else
			done = false;
		flock(embedded->fifos[slot], LOCK_UN);
	}
	return done;
}

void npuq_liveness_check(struct npuq_membership *self)
{
	struct npuq_embedded *embedded = self->embedded;
	struct epoll_event seen[NPUQ_MAX_MEMBERS + 3];
	struct itimerspec alarm = {};
	uint64_t next;
	bool done;

	pthread_mutex_lock(&embedded->lock);
	epoll_wait(embedded->news, seen, ARRAY_SIZE(seen), 0);
	done = reap(self);
	npuq_removal_check(self);
	next = npuq_removal_due(self);
	if (READ_ONCE(embedded->keeps_deadlines))
		next = npuq_min(next, npuq_capture_overdue(&self->shm, 0) ?: UINT64_MAX);
	if (!done)
		next = npuq_min(next, npuq_now() + RETRY_NS);
	if (next != UINT64_MAX)
		alarm.it_value = npuq_deadline_timespec(next);
	timerfd_settime(embedded->timer, TFD_TIMER_ABSTIME, &alarm, NULL);
	pthread_mutex_unlock(&embedded->lock);
}

/* A vacant slot if there is one, since another's leftovers may have to wait for the lock. */
static int take_slot(struct npuq_membership *self, uint32_t flags, bool only_vacant)
{
	for (uint32_t slot = npuq_next_slot(0, flags); slot; slot = npuq_next_slot(slot, flags)) {
		int fd;

		if (only_vacant && !is_vacant(&self->shm, slot))
			continue;
		fd = npuq_folder_open_fifo(self->embedded->folder, slot, O_RDWR);
		if (fd < 0)
			return fd;
		if (!flock(fd, LOCK_EX | LOCK_NB)) {
			self->embedded->fifos[slot] = fd;
			return slot;
		}
		close(fd);
	}
	return -EUSERS;
}

static int listen_for_news(struct npuq_embedded *embedded)
{
	struct epoll_event expiry = { .events = EPOLLIN };

	embedded->news = epoll_create1(EPOLL_CLOEXEC);
	if (embedded->news < 0)
		return -errno;
	embedded->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	if (embedded->timer < 0 ||
	    epoll_ctl(embedded->news, EPOLL_CTL_ADD, embedded->timer, &expiry))
		return -errno;
	return npuq_bell_listen(embedded, NPUQ_NEWCOMER_FIFO, embedded->news);
}

int npuq_liveness_join(struct npuq_membership *self, const struct npuq_ioc_group_open *request)
{
	struct npuq_shm *shm = &self->shm;
	char comm[NPUQ_COMM_SIZE] = "";
	int slot, ret = listen_for_news(self->embedded);
	bool inherited;

	if (ret)
		return ret;
	slot = take_slot(self, request->flags, true);
	if (slot == -EUSERS)
		slot = take_slot(self, request->flags, false);
	if (slot < 0)
		return slot;
	inherited = !is_vacant(shm, slot);
	npuq_shm_enter(shm, slot);
	ret = npuq_bell_ring(self->embedded, NPUQ_NEWCOMER_FIFO);
	if (!ret && inherited)
		ret = npuq_patiently(shm, npuq_shm_recover(shm, slot, true));
	if (ret)
		return ret;
	prctl(PR_GET_NAME, comm);
	npuq_shm_introduce(shm, getpid(), comm, request->member_name);
	npuq_liveness_check(self);
	return 0;
}
