// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/error.h"
#include "queue/group.h"

#define NO_KEY UINT64_MAX
#define REMOVAL_POLL_NS 100000000
/* A loop that polls a full group spends at most one part in this many on finding out why. */
#define ADVICE_DIVISOR 32

struct npuq_group *npuq_open_groups[NPUQ_MAX_OPEN_GROUPS];

/* Held across fork, so that the child knows of every descriptor that it must close. */
static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
static uint8_t entry_uses[NPUQ_MAX_OPEN_GROUPS];
static uint64_t last_serial;

static void lock_registry(void)
{
	pthread_mutex_lock(&registry_lock);
}

static void unlock_registry(void)
{
	pthread_mutex_unlock(&registry_lock);
}

static int watches_init(struct npuq_watches *watches)
{
	watches->memory = (struct npuq_exported_watch){ { NPUQ_EVENT_MEMORY }, -1 };
	watches->records = (struct npuq_exported_watch){ { NPUQ_EVENT_RECORDS }, -1 };
	watches->cancel_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	return watches->cancel_fd < 0 ? npuq_fail_errno("cannot create an eventfd: %m") : 0;
}

/* Only closes descriptors, so that a forked child can call it. */
static void watches_fini(struct npuq_watches *watches)
{
	close(watches->cancel_fd);
	if (watches->memory.fd >= 0)
		close(watches->memory.fd);
	if (watches->records.fd >= 0)
		close(watches->records.fd);
	while (watches->idle_count)
		close(watches->idle[--watches->idle_count].fd);
}

static void unregister(struct npuq_group *group)
{
	npuq_open_groups[group->key % NPUQ_MAX_OPEN_GROUPS] = NULL;
	group->key = NO_KEY;
	group->serial = NO_KEY;
	group->open = false;
}

static void forget_parents_groups(void)
{
	for (size_t index = 0; index < NPUQ_MAX_OPEN_GROUPS; index++) {
		struct npuq_group *group = npuq_open_groups[index];

		if (!group)
			continue;
		unregister(group);
		watches_fini(&group->watches);
		group->membership.backend->forget(&group->membership);
	}
	unlock_registry();
}

static void follow_forks(void)
{
	pthread_atfork(lock_registry, unlock_registry, forget_parents_groups);
}

static void enter_registry(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, follow_forks);
	lock_registry();
}

static int choose_name(const char *given, char name[NPUQ_GROUP_NAME_SIZE])
{
	const char *from_environment = secure_getenv("NPUQ_GROUP");
	int ret;

	if (!given)
		given = from_environment && *from_environment ? from_environment :
								NPUQ_DEFAULT_GROUP;
	ret = npuq_shm_check_group_name(given);
	if (ret)
		return npuq_fail(
			ret,
			"'%.80s' is no group name: use 1 to %d letters, digits and \"_-.\", without a leading dot",
			given, NPUQ_GROUP_NAME_SIZE - 1);
	memcpy(name, given, strlen(given) + 1);
	return 0;
}

static int choose_member_name(const char *given, char name[NPUQ_MEMBER_NAME_SIZE])
{
	const char *chosen = given && *given ? given : secure_getenv("NPUQ_MEMBER");

	if (!chosen || !*chosen)
		chosen = program_invocation_short_name;
	else if (strlen(chosen) >= NPUQ_MEMBER_NAME_SIZE)
		return npuq_fail(-ENAMETOOLONG,
				 "the member's name '%.80s'%s is too long: use up to %d bytes",
				 chosen, chosen == given ? "" : ", from $NPUQ_MEMBER,",
				 NPUQ_MEMBER_NAME_SIZE - 1);
	snprintf(name, NPUQ_MEMBER_NAME_SIZE, "%s", chosen);
	return 0;
}

static int make_request(const char *name, const struct npuq_group_opts *given,
			struct npuq_ioc_group_open *request, struct npuq_shm_geometry *geometry)
{
	struct npuq_group_opts opts;
	int ret = npuq_copy_opts(&opts, sizeof(opts), given);

	*request = (struct npuq_ioc_group_open){
		.flags = opts.flags,
		.mode = opts.mode,
		.size = opts.size,
		.max_mbufs = opts.max_mbufs,
	};
	if (!ret)
		ret = choose_name(name, request->name);
	if (!ret)
		ret = choose_member_name(opts.member, request->member_name);
	if (ret || !npuq_shm_check_request(request, sysconf(_SC_PAGESIZE), geometry))
		return ret;
	return npuq_fail(
		-EINVAL,
		"group '%s' needs a mode from 0600 to 0666, a size up to 1 TiB, up to %u mbufs, and NPUQ_OPEN_ flags that agree",
		request->name, NPUQ_MAX_MBUFS);
}

/* With the registry locked. */
static int join(struct npuq_group *group, struct npuq_ioc_group_open *request,
		const struct npuq_shm_geometry *geometry)
{
	struct npuq_membership *membership = &group->membership;
	size_t index = 0;
	int ret;

	while (npuq_open_groups[index])
		if (++index == NPUQ_MAX_OPEN_GROUPS)
			return npuq_fail(-EMFILE, "this process has %zu groups open", index);
	npuq_clock_calibrate();
	ret = watches_init(&group->watches);
	if (ret)
		return ret;
	ret = npuq_backend_join(membership, request, geometry);
	if (ret) {
		watches_fini(&group->watches);
		return ret;
	}
	entry_uses[index] = entry_uses[index] % UINT8_MAX + 1;
	group->key = (uint64_t)entry_uses[index] * NPUQ_MAX_OPEN_GROUPS + index;
	group->serial = ++last_serial;
	group->open = true;
	npuq_open_groups[index] = group;
	return 0;
}

int npuq_group_open(const char *name, const struct npuq_group_opts *opts, struct npuq_group **out)
{
	struct npuq_ioc_group_open request;
	struct npuq_shm_geometry geometry;
	struct npuq_group *group;
	int ret;

	ret = make_request(name, opts, &request, &geometry);
	if (ret)
		return ret;
	group = calloc(1, sizeof(*group));
	if (!group)
		return npuq_fail_nomem();
	group->references = 1;
	memcpy(group->name, request.name, sizeof(group->name));
	pthread_mutex_init(&group->lock, NULL);
	pthread_mutex_init(&group->runs_lock, NULL);
	group->queue_handles = calloc(NPUQ_MAX_QUEUES, sizeof(*group->queue_handles));

	enter_registry();
	ret = group->queue_handles ? join(group, &request, &geometry) : npuq_fail_nomem();
	unlock_registry();
	if (ret) {
		npuq_group_put(group);
		return ret;
	}
	/* Freeing cannot report a failure, so the way to wake others is opened now. */
	ret = npuq_shm_wake(npuq_shm_of(group), NPUQ_EVENT_MEMORY);
	if (ret) {
		npuq_group_close(group);
		return npuq_backend_refused(ret, request.name);
	}
	*out = group;
	return 0;
}

void npuq_group_close(struct npuq_group *group)
{
	if (!group)
		return;
	while (group->states) {
		struct npuq_group_state *state = group->states;

		state->close(group, state);
		/* An older state's thread may be searching the list, except in a forked child. */
		if (group->open)
			pthread_mutex_lock(&group->lock);
		group->states = state->next;
		if (group->open)
			pthread_mutex_unlock(&group->lock);
		free(state);
	}
	enter_registry();
	if (group->open) {
		unregister(group);
		watches_fini(&group->watches);
		group->membership.backend->leave(&group->membership);
	}
	unlock_registry();
	npuq_group_put(group);
}

void npuq_announce_exit(void)
{
	enter_registry();
	for (size_t index = 0; index < NPUQ_MAX_OPEN_GROUPS; index++) {
		struct npuq_group *group = npuq_open_groups[index];
		struct npuq_shm *shm = group ? npuq_shm_of(group) : NULL;

		if (shm)
			WRITE_ONCE(npuq_shm_member(shm, shm->slot)->exiting, true);
	}
	unlock_registry();
}

int npuq_group_remove(const char *name)
{
	char chosen[NPUQ_GROUP_NAME_SIZE];
	int ret = choose_name(name, chosen);

	if (ret)
		return ret;
	enter_registry();
	ret = npuq_backend_remove(chosen);
	unlock_registry();
	return ret;
}

bool npuq_group_is_removed(struct npuq_group *group)
{
	if (!group->open)
		return false;
	group->membership.backend->check_removal(&group->membership);
	return npuq_shm_is_removed(npuq_shm_of(group));
}

bool npuq_group_poll_removal(struct npuq_group *group)
{
	uint64_t now = npuq_now_coarse();

	if (likely(now < READ_ONCE(group->membership.removal_check_time)))
		return npuq_shm_is_removed(npuq_shm_of(group));
	WRITE_ONCE(group->membership.removal_check_time, now + REMOVAL_POLL_NS);
	return npuq_group_is_removed(group);
}

int npuq_group_list(struct npuq_group_entry **out)
{
	struct npuq_group_entry *list = NULL;
	int ret;

	enter_registry();
	ret = npuq_backend_list(&list);
	unlock_registry();
	if (ret)
		npuq_group_list_free(list);
	else
		*out = list;
	return ret;
}

void npuq_group_list_free(struct npuq_group_entry *list)
{
	while (list) {
		struct npuq_group_entry *next = list->next;

		free(list);
		list = next;
	}
}

struct npuq_group_state *npuq_group_state(struct npuq_group *group, size_t size,
					  void (*close)(struct npuq_group *group,
							struct npuq_group_state *state))
{
	struct npuq_group_state *state;

	pthread_mutex_lock(&group->lock);
	state = group->states;
	while (state && state->close != close)
		state = state->next;
	if (!state && (state = calloc(1, size))) {
		*state = (struct npuq_group_state){ group->states, close };
		group->states = state;
	}
	pthread_mutex_unlock(&group->lock);
	if (!state)
		npuq_set_error(-ENOMEM, "out of memory");
	return state;
}

void npuq_group_get(struct npuq_group *group)
{
	group->references++;
}

void npuq_group_put(struct npuq_group *group)
{
	if (--group->references)
		return;
	tdestroy(group->buffers, free);
	free(group->keep_counts);
	free(group->queue_handles);
	free(group);
}

static const char *advise(struct npuq_group *group, bool polling, char advice[NPUQ_ADVICE_SIZE])
{
	uint64_t start = npuq_now();
	struct npuq_usage *usage;
	bool current;

	pthread_mutex_lock(&group->lock);
	current = polling && start < group->advice_expiry;
	if (current)
		memcpy(advice, group->advice, NPUQ_ADVICE_SIZE);
	pthread_mutex_unlock(&group->lock);
	if (current)
		return advice;
	usage = npuq_usage_count(npuq_shm_of(group));
	if (!usage)
		return "npuq status shows who holds it";
	npuq_usage_advise(npuq_shm_of(group), usage, advice);
	free(usage);
	pthread_mutex_lock(&group->lock);
	memcpy(group->advice, advice, NPUQ_ADVICE_SIZE);
	group->advice_expiry = start + (npuq_now() - start) * ADVICE_DIVISOR;
	pthread_mutex_unlock(&group->lock);
	return advice;
}

int npuq_group_fail_full(struct npuq_group *group, int error)
{
	char advice[NPUQ_ADVICE_SIZE];

	if (error == -EIDRM)
		return npuq_group_removed(group);
	if (error != -EAGAIN && error != -ETIMEDOUT)
		return npuq_fail(error, "group '%s' is full, and the wait ended (%m): %s",
				 group->name, advise(group, true, advice));
	return npuq_fail(error, "group '%s' is full%s: %s", group->name,
			 error == -EAGAIN ? "" : ", and the time is up",
			 advise(group, error != -ETIMEDOUT, advice));
}

int npuq_group_fail(struct npuq_group *group, int error, const char *action)
{
	struct npuq_shm *shm = npuq_shm_of(group);
	char advice[NPUQ_ADVICE_SIZE];

	if (error == -ENOLCK) {
		const struct npuq_shm_member *holder =
			npuq_shm_member(shm, READ_ONCE(shm->header->lock));

		return npuq_fail(
			error,
			"cannot %s: pid %u is stopped while it holds the lock of group '%s'; continue or kill that member, %.*s",
			action, holder->pid, group->name, NPUQ_MEMBER_NAME_SIZE, holder->name);
	}
	if (error == -ENOBUFS)
		return npuq_fail(error, "cannot %s: group '%s' is full: %s", action, group->name,
				 advise(group, true, advice));
	return npuq_fail(error, "cannot %s in group '%s': %m", action, group->name);
}

uint32_t npuq_group_member(const struct npuq_group *group)
{
	return group->membership.shm.member;
}

int npuq_group_device_fd(struct npuq_group *group)
{
	if (group->membership.backend != &npuq_kernel_backend)
		return npuq_fail(-EOPNOTSUPP, "group '%s' is not in the module", group->name);
	return group->open ? group->membership.fd : npuq_group_closed(group);
}
