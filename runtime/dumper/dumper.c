// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Keeping a run in step with the settings, and handing its operators to the kind of dump in force. */
#include <stdlib.h>
#include <unistd.h>

#include "collect/background.h"
#include "collect/incident.h"
#include "dumper/backlog.h"
#include "dumper/counters.h"
#include "dumper/data_dump.h"
#include "dumper/dumper.h"
#include "dumper/overflow_check.h"
#include "dumper/watcher.h"

#define NEVER_IDLE UINT64_MAX

/* An open operator that is being dumped. */
struct npuq_pending_dump {
	struct npuq_dump_plan *plan;
	struct npuq_data_dump data;
	struct npuq_saved_inputs *saved;
};

static bool is_still_right(const struct npuq_dump_plan *plan, const struct npuq_config *config)
{
	return plan && plan->config->counters == config->counters &&
	       plan->config->public.single_ops == config->public.single_ops &&
	       plan->config->public.worker == config->public.worker;
}

static void finish_dumps(bool always)
{
	npuq_backlog_finish(always);
	npuq_backlog_rest(false);
}

/* Forked workers end with _exit(), so closing their group may be the last chance. */
static void finish_at_close(struct npuq_group *group, struct npuq_group_state *state)
{
	if (group->open)
		finish_dumps(false);
}

static int refresh(struct npuq_dumper *dumper)
{
	struct npuq_dumped_run *run = &dumper->run;
	struct npuq_dump_plan *plan = NULL;
	struct npuq_config *config = NULL;
	int ret = -ENOMEM;

	dumper->stamp = npuq_settings_stamp(run->group);
	/* Pairs with whoever changed the settings: what is read next is at least this new. */
	smp_mb();
	if (npuq_group_state(run->group, sizeof(struct npuq_group_state), finish_at_close))
		ret = npuq_group_settings(run->group, dumper->opts.session, &config, NULL);
	if (!ret && is_still_right(dumper->plan, config)) {
		plan = dumper->plan;
		plan->references++;
	} else if (!ret) {
		if (npuq_config_dumps_ops(config))
			npuq_backlog_inherit(config);
		ret = npuq_dump_plan_create(config, run, &dumper->opts, &plan);
	}
	npuq_dump_plan_put(dumper->plan);
	dumper->plan = plan;
	dumper->idle_stamp = plan ? NEVER_IDLE : dumper->stamp;
	if (!ret) {
		WRITE_ONCE(run->entry->exception_level, config->public.exception_level);
		if (config->public.exception_level)
			ret = npuq_background_start(run->group);
	}
	npuq_config_put(config);
	return ret;
}

int npuq_dumper_open(struct npuq_dumper *dumper, struct npuq_dumped_run run,
		     const struct npuq_run_opts *opts)
{
	struct npuq_shm *shm = npuq_shm_of(run.group);
	int ret = npuq_manager_start();

	if (ret)
		return ret;
	dumper->pending = calloc(run.op_count, sizeof(*dumper->pending));
	if (!dumper->pending)
		return npuq_fail_nomem();
	dumper->run = run;
	dumper->pid = getpid();
	dumper->opts = *opts;
	dumper->opts.model_file = strdup(opts->model_file ?: "");
	dumper->run.origin =
		npuq_origin_line(run.group, shm->member, npuq_shm_member(shm, shm->slot)->name);
	if (!dumper->opts.model_file || !dumper->run.origin)
		return npuq_fail_nomem();
	return npuq_dumper_is_idle(dumper, run.group) ? 0 : refresh(dumper);
}

static void forget(struct npuq_pending_dump *pending)
{
	free(pending->saved);
	npuq_dump_plan_put(pending->plan);
	*pending = (struct npuq_pending_dump){};
}

/* Nobody has said that the device is done with the operators still open, so they are not dumped. */
void npuq_dumper_close(struct npuq_dumper *dumper)
{
	for (struct npuq_pending_dump *each = dumper->pending;
	     each < dumper->pending + dumper->run.op_count; each++) {
		/* A forked child does not have the jobs' memory. */
		if (each->data.job && dumper->pid == getpid())
			npuq_backlog_cancel(each->data.job);
		forget(each);
	}
	npuq_dump_plan_put(dumper->plan);
	free((char *)dumper->opts.model_file);
	free(dumper->run.origin);
	free(dumper->pending);
}

static __attribute__((noinline)) void begin_dump(struct npuq_dumper *dumper,
						 struct npuq_dump_plan *plan,
						 struct npuq_shm_op *op)
{
	struct npuq_pending_dump *pending = &dumper->pending[op - dumper->run.area->ops];

	plan->references++;
	pending->plan = plan;
	if (plan->config->public.kind == NPUQ_DUMP_DATA)
		npuq_data_dump_begin(&pending->data, &dumper->run, plan, op);
	else if (plan->config->public.kind == NPUQ_DUMP_OVERFLOW)
		pending->saved = npuq_overflow_begin(&dumper->run, plan, op);
	/* Its dump does not count against the operator's deadline. */
	WRITE_ONCE(op->begin_time, npuq_now_coarse());
}

bool npuq_dumper_wants(struct npuq_dumper *dumper, struct npuq_dumped_op op, uint64_t step)
{
	struct npuq_dump_choice choice;
	struct npuq_dump_plan *plan;

	if (unlikely(npuq_settings_stamp(dumper->run.group) != dumper->stamp) && refresh(dumper))
		npuq_log(NPUQ_LOG_WARNING, "cannot follow the new dump settings: %s",
			 npuq_last_error());
	plan = dumper->plan;
	if (!plan)
		return false;
	choice = npuq_dump_plan_choice(plan, op);
	return (choice.selected || choice.watched) &&
	       npuq_dump_config_has_step(&plan->config->public, step);
}

bool npuq_dumper_begin(struct npuq_dumper *dumper, struct npuq_shm_op *op)
{
	if (!npuq_dumper_wants(dumper, npuq_dumped_op_of(op), op->step))
		return false;
	begin_dump(dumper, dumper->plan, op);
	return true;
}

void npuq_dumper_cancel(struct npuq_dumper *dumper, struct npuq_shm_op *op)
{
	struct npuq_pending_dump *pending = &dumper->pending[op - dumper->run.area->ops];

	if (pending->data.job)
		npuq_backlog_cancel(pending->data.job);
	forget(pending);
}

void npuq_dumper_end(struct npuq_dumper *dumper, struct npuq_shm_op *op,
		     const struct npuq_shm_op *completed)
{
	struct npuq_pending_dump *pending = &dumper->pending[op - dumper->run.area->ops];
	struct npuq_dump_plan *plan = pending->plan;

	/* The device is done, so the deadline has been met however long the writer takes. */
	WRITE_ONCE(op->overdue, op->serial);
	if (plan->config->public.kind == NPUQ_DUMP_DATA && completed)
		npuq_data_dump_complete(&pending->data, &dumper->run, plan, op, completed);
	else if (plan->config->public.kind == NPUQ_DUMP_DATA)
		npuq_data_dump_end(&pending->data, &dumper->run, plan, op);
	else if (plan->config->public.kind == NPUQ_DUMP_OVERFLOW)
		npuq_overflow_end(&dumper->run, plan, completed ?: op, pending->saved);
	else
		npuq_watcher_look(&dumper->run, plan, completed ?: op);
	forget(pending);
}

int npuq_dump_flush(struct npuq_dump_counters *counters)
{
	int collected = npuq_background_flush(), written;

	npuq_backlog_finish(true);
	written = npuq_counters_settle(counters);
	return written ? written : collected;
}

void npuq_dump_finish(void)
{
	npuq_background_flush();
	finish_dumps(true);
}

static __attribute__((destructor)) void finish_at_exit(void)
{
	npuq_background_flush();
	npuq_backlog_finish(false);
	npuq_backlog_rest(true);
}
