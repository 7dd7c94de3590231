// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Taking a place among AscendCL's exception callbacks, and giving it back. */
#include <npuq/graph.h>

#include "acl/attach.h"
#include "acl/fault.h"
#include "common/error.h"
#include "queue/group.h"

/* AscendCL gives a callback no pointer of its own, so a process has one hook. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct npuq_acl_hook hook;
static struct npuq_acl_opts chosen;
static bool has_slot;
/* "npuq run" has attached, and sees what the program gives to the slot. */
static bool is_for_run;
static acl_callback_fn programs_callback;
/* For each thread, the one of our two callbacks that has handled its current fault. */
static pthread_key_t handled_by;

#define CALLBACK_NAME "npuq"

/* A thread of the parent's may have been recording a fault. */
static void reset_lock(void)
{
	pthread_mutex_init(&lock, NULL);
}

static __attribute__((constructor)) void watch_forks(void)
{
	pthread_atfork(NULL, NULL, reset_lock);
}

static bool has_own_place(void)
{
	return hook.calls.name_callback || hook.calls.add_callback;
}

/*
 * A hook that has both its own place and the slot is called twice, on one thread and in either order.
 * Unregistering does not wait for running calls, so one may come after the detach.
 */
static acl_callback_fn handle_once(const struct aclrtExceptionInfo *info, const char *caller)
{
	acl_callback_fn callback;

	pthread_mutex_lock(&lock);
	if (hook.group) {
		const char *earlier = pthread_getspecific(handled_by);
		bool is_second = earlier && earlier != caller;

		pthread_setspecific(handled_by, is_second || !has_slot ? NULL : caller);
		if (!is_second)
			npuq_acl_handle_exception(&hook, info);
	}
	callback = chosen.callback;
	pthread_mutex_unlock(&lock);
	return callback;
}

static void on_fault(struct aclrtExceptionInfo *info)
{
	handle_once(info, __func__);
}

/* The application's callback may never return, so the fault is recorded first. */
static void on_fault_in_slot(struct aclrtExceptionInfo *info)
{
	acl_callback_fn callback = handle_once(info, __func__);

	if (callback)
		callback(info);
}

static int take_own_place(void)
{
	if (hook.calls.name_callback)
		return hook.calls.name_callback(CALLBACK_NAME, on_fault);
	return hook.calls.add_callback ? hook.calls.add_callback(on_fault) : 0;
}

static int leave_own_place(void)
{
	if (hook.calls.name_callback)
		return hook.calls.name_callback(CALLBACK_NAME, NULL);
	return hook.calls.add_callback ? hook.calls.remove_callback(on_fault) : 0;
}

static int take_slot(void)
{
	int status = hook.calls.set_callback ? hook.calls.set_callback(on_fault_in_slot) : -1;

	has_slot |= !status;
	return status;
}

static void uninstall(void)
{
	int status = leave_own_place();

	if (has_slot)
		status = hook.calls.set_callback(chosen.callback) ?: status;
	has_slot = false;
	pthread_key_delete(handled_by);
	if (status)
		npuq_log(NPUQ_LOG_WARNING, "AscendCL kept the exception callback, with status %d",
			 status);
}

static int install(void)
{
	int status;

	if (!has_own_place() && !chosen.callback && !chosen.no_callback)
		return npuq_fail(
			-EBUSY,
			"this AscendCL has room for one exception callback; give the application's as npuq_acl_opts.callback, or set no_callback if it has none");
	if (pthread_key_create(&handled_by, NULL))
		return npuq_fail_nomem();
	status = take_own_place();
	if (!status && (chosen.callback || !has_own_place()))
		status = take_slot();
	if (!status)
		return 0;
	uninstall();
	return npuq_fail(-EIO, "AscendCL refused the exception callback with status %d", status);
}

static int take_group(void)
{
	int ret = chosen.group ? npuq_group_check(chosen.group) :
				 npuq_group_open(NULL, NULL, &hook.group);

	if (!ret && chosen.group) {
		hook.group = chosen.group;
		npuq_group_get(hook.group);
	}
	return ret;
}

static void leave_group(void)
{
	while (hook.models.count)
		npuq_model_close(hook.models.items[--hook.models.count]);
	array_free(&hook.models);
	if (!chosen.group)
		npuq_group_close(hook.group);
	else if (hook.group)
		npuq_group_put(hook.group);
	hook.group = NULL;
	hook.noticed = 0;
	is_for_run = false;
}

/* A model that is attached twice must not become its own rival for an operator's name. */
static struct npuq_model *find_model(const struct npuq_dbg *dbg)
{
	struct npuq_bytes bytes = npuq_dbg_bytes(dbg);

	for (size_t i = 0; i < hook.models.count; i++) {
		struct npuq_bytes known = npuq_dbg_bytes(hook.models.items[i]->info.dbg);

		if (known.size == bytes.size && !memcmp(known.data, bytes.data, bytes.size))
			return hook.models.items[i];
	}
	return NULL;
}

static int add_model(const struct npuq_dbg *dbg)
{
	int ret;

	if (!dbg || find_model(dbg))
		return 0;
	if (array_reserve(&hook.models, 1))
		return npuq_fail_nomem();
	ret = npuq_model_register(hook.group, dbg, NULL, &hook.models.items[hook.models.count]);
	hook.models.count += !ret;
	return ret;
}

static int start(const struct npuq_dbg *dbg, const struct npuq_acl_opts *opts)
{
	int ret = npuq_acl_find_calls(&hook.calls, ACL_FOR_HOOK);

	chosen = *opts;
	if (!ret)
		ret = take_group();
	if (!ret)
		ret = add_model(dbg);
	if (!ret)
		ret = install();
	if (ret)
		leave_group();
	return ret;
}

static void stop(void)
{
	if (hook.group) {
		uninstall();
		leave_group();
	}
}

/* The group was closed under the hook, or is the parent's. */
static void stop_if_stale(void)
{
	if (hook.group && !hook.group->open)
		stop();
}

int npuq_acl_attach(const char *model, const struct npuq_acl_opts *opts)
{
	struct npuq_dbg *dbg = NULL;
	struct npuq_acl_opts ours = {};
	int ret = npuq_copy_opts(&ours, offsetof(typeof(ours), reserved), opts);

	if (!ret && model)
		ret = npuq_dbg_load(model, &dbg);
	if (ret)
		return ret;
	pthread_mutex_lock(&lock);
	stop_if_stale();
	if (is_for_run && (ours.group || ours.callback))
		stop();
	if (!hook.group)
		ret = start(dbg, &ours);
	else if (opts && !is_for_run &&
		 (ours.group != chosen.group || ours.callback != chosen.callback))
		ret = npuq_fail(-EALREADY, "the hook is attached with another group or callback");
	else
		ret = add_model(dbg);
	pthread_mutex_unlock(&lock);
	npuq_dbg_close(dbg);
	return ret;
}

void npuq_acl_detach(void)
{
	pthread_mutex_lock(&lock);
	if (!is_for_run)
		stop();
	pthread_mutex_unlock(&lock);
}

int npuq_acl_attach_for_run(struct npuq_group *group)
{
	int ret = 0;

	pthread_mutex_lock(&lock);
	stop_if_stale();
	if (!hook.group) {
		/* A forked child keeps the callback that its parent had. */
		ret = start(NULL, &(struct npuq_acl_opts){ .group = group,
							   .callback = programs_callback,
							   .no_callback = true });
		is_for_run = !ret;
	}
	pthread_mutex_unlock(&lock);
	return ret;
}

bool npuq_acl_chain_callback(acl_callback_fn callback)
{
	bool chained;

	pthread_mutex_lock(&lock);
	programs_callback = callback;
	chained = is_for_run && !take_slot();
	if (chained)
		chosen.callback = callback;
	pthread_mutex_unlock(&lock);
	return chained;
}

int npuq_acl_add_model(const struct npuq_dbg *dbg, struct npuq_model **out)
{
	int ret;

	pthread_mutex_lock(&lock);
	ret = is_for_run ? add_model(dbg) : 0;
	*out = is_for_run ? find_model(dbg) : NULL;
	if (*out)
		(*out)->references++;
	pthread_mutex_unlock(&lock);
	return ret;
}

void npuq_acl_remove_model(struct npuq_model *model)
{
	pthread_mutex_lock(&lock);
	for (size_t i = hook.models.count; i--;) {
		if (hook.models.items[i] != model)
			continue;
		hook.models.items[i] = hook.models.items[--hook.models.count];
		npuq_model_close(model);
	}
	pthread_mutex_unlock(&lock);
}
