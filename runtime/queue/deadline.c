// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/error.h"
#include "common/parallel.h"
#include "core/capture.h"
#include "queue/deadline.h"

struct timekeeper {
	struct npuq_group_state state;
	struct npuq_shm *shm;
	/* Under the group's runs_lock. */
	bool has_thread;
	pthread_t thread;
	/* Says that a deadline has been set, or that the group is closing. */
	int nudge_fd;
	atomic_bool closing;
};

static void *keep_time(void *argument)
{
	struct timekeeper *keeper = argument;
	struct pollfd nudge = { keeper->nudge_fd, POLLIN };

	pthread_setname_np(pthread_self(), "npuq-deadline");
	while (!keeper->closing) {
		uint64_t next = npuq_capture_overdue(keeper->shm, keeper->shm->member);
		struct timespec pause = npuq_timespec(npuq_time_until(next));
		eventfd_t nudges;

		if (ppoll(&nudge, 1, next ? &pause : NULL, NULL) > 0)
			eventfd_read(keeper->nudge_fd, &nudges);
	}
	return NULL;
}

static void stop(struct npuq_group *group, struct npuq_group_state *state)
{
	struct timekeeper *keeper = container_of(state, struct timekeeper, state);

	if (!keeper->has_thread)
		return;
	/* A forked child does not have the thread. */
	if (group->open) {
		keeper->closing = true;
		eventfd_write(keeper->nudge_fd, 1);
		pthread_join(keeper->thread, NULL);
	}
	close(keeper->nudge_fd);
}

static int start(struct timekeeper *keeper, struct npuq_shm *shm)
{
	int ret;

	keeper->shm = shm;
	keeper->nudge_fd = eventfd(0, EFD_CLOEXEC);
	if (keeper->nudge_fd < 0)
		return npuq_fail_errno("cannot create an eventfd: %m");
	ret = npuq_start_thread(&keeper->thread, keep_time, keeper);
	if (ret)
		close(keeper->nudge_fd);
	keeper->has_thread = !ret;
	return ret;
}

int npuq_deadlines_keep(struct npuq_group *group)
{
	struct timekeeper *keeper;
	/* Whoever keeps the deadlines may be asleep with none to keep. */
	int ret = npuq_shm_wake(npuq_shm_of(group), NPUQ_EVENT_RECORDS);

	if (ret)
		return npuq_group_fail(group, ret, "set a deadline");
	if (group->membership.backend != &npuq_embedded_backend)
		return 0;
	keeper = (struct timekeeper *)npuq_group_state(group, sizeof(*keeper), stop);
	if (!keeper)
		return -ENOMEM;
	pthread_mutex_lock(&group->runs_lock);
	if (keeper->has_thread)
		eventfd_write(keeper->nudge_fd, 1);
	else
		ret = start(keeper, npuq_shm_of(group));
	pthread_mutex_unlock(&group->runs_lock);
	return ret;
}
