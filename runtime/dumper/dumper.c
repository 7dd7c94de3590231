// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Keeping a run in step with the settings, and handing its operators to the kind of dump in force. */
#include <stdlib.h>
#include <unistd.h>

#include "dumper/data_dump.h"
#include "dumper/dumper.h"
#include "dumper/counters.h"
#include "dumper/overflow_check.h"
#include "dumper/backlog.h"
#include "dumper/watcher.h"

#define NEVER_IDLE UINT64_MAX

/* An open operator that is being dumped. */
struct pending {
	struct npuq_dump_plan *plan;
	struct npuq_data_dump data;
	struct npuq_saved_inputs *saved;
};

/* But for the pending operators, only the thread that begins operators uses it. */
struct npuq_engine {
	uint64_t stamp;
	struct npuq_dump_plan *plan;
	struct npuq_run_opts opts;
	pid_t pid;
	/* By slot. */
	struct pending pending[];
};

static bool is_still_right(const struct npuq_dump_plan *plan, const struct npuq_config *config)
{
	return plan && plan->config->counters == config->counters &&
	       plan->config->public.single_ops == config->public.single_ops &&
	       plan->config->public.worker == config->public.worker;
}

static int refresh(struct npuq_run *run)
{
	struct npuq_engine *engine = run->engine;
	struct npuq_dump_plan *plan = NULL;
	struct npuq_config *config = NULL;
	int ret;

	engine->stamp = npuq_settings_stamp(run->group);
	/* Pairs with whoever changed the settings: what is read next is at least this new. */
	smp_mb();
	ret = npuq_group_settings(run->group, engine->opts.session, &config, NULL);
	if (!ret && is_still_right(engine->plan, config)) {
		plan = engine->plan;
		plan->references++;
	} else if (!ret) {
		ret = npuq_dump_plan_create(config, run, &engine->opts, &plan);
	}
	npuq_dump_plan_put(engine->plan);
	engine->plan = plan;
	run->idle_stamp = plan ? NEVER_IDLE : engine->stamp;
	if (!ret) {
		WRITE_ONCE(run->entry->exception_level, config->public.exception_level);
		if (config->public.exception_level)
			ret = npuq_attend(run->group);
	}
	npuq_config_put(config);
	return ret;
}

int npuq_engine_open(struct npuq_run *run, const struct npuq_run_opts *opts)
{
	struct npuq_engine *engine;
	int ret = npuq_manager_start();

	if (ret)
		return ret;
	engine = calloc(1, sizeof(*engine) + run->op_count * sizeof(*engine->pending));
	if (!engine)
		return npuq_fail_nomem();
	run->engine = engine;
	engine->pid = getpid();
	engine->opts = *opts;
	engine->opts.model_file = strdup(opts->model_file ?: "");
	if (!engine->opts.model_file)
		return npuq_fail_nomem();
	return npuq_engine_is_idle(run) ? 0 : refresh(run);
}

static void forget(struct pending *pending)
{
	free(pending->saved);
	npuq_dump_plan_put(pending->plan);
	*pending = (struct pending){};
}

/* Nobody has said that the device is done with the operators still open, so they are not dumped. */
void npuq_engine_close(struct npuq_run *run)
{
	struct npuq_engine *engine = run->engine;

	if (!engine)
		return;
	for (struct pending *each = engine->pending; each < engine->pending + run->op_count;
	     each++) {
		/* A forked child does not have the jobs' memory. */
		if (each->data.job && engine->pid == getpid())
			npuq_backlog_cancel(each->data.job);
		forget(each);
	}
	npuq_dump_plan_put(engine->plan);
	free((char *)engine->opts.model_file);
	free(engine);
}

static __attribute__((noinline)) void begin_dump(struct npuq_run *run, struct npuq_dump_plan *plan,
						 struct npuq_shm_op *op)
{
	struct pending *pending = &run->engine->pending[op - run->area->ops];

	plan->references++;
	pending->plan = plan;
	if (plan->config->public.kind == NPUQ_DUMP_DATA)
		npuq_data_dump_begin(&pending->data, run, plan, op);
	else if (plan->config->public.kind == NPUQ_DUMP_OVERFLOW)
		pending->saved = npuq_overflow_begin(run, op);
	/* A wait for the writer does not count against the operator's deadline. */
	WRITE_ONCE(op->begin_time, npuq_now_coarse());
}

bool npuq_engine_begin(struct npuq_run *run, struct npuq_shm_op *op)
{
	const struct npuq_dump_choice *choice;
	struct npuq_dump_plan *plan;

	if (unlikely(npuq_settings_stamp(run->group) != run->engine->stamp) && refresh(run))
		npuq_log(NPUQ_LOG_WARNING, "cannot follow the new dump settings: %s",
			 npuq_last_error());
	plan = run->engine->plan;
	if (!plan)
		return false;
	choice = npuq_dump_plan_choice(plan, op->op_index);
	if ((!choice->selected && !choice->watched) ||
	    !npuq_dump_config_has_step(&plan->config->public, op->step))
		return false;
	begin_dump(run, plan, op);
	return true;
}

void npuq_engine_end(struct npuq_run *run, struct npuq_shm_op *op)
{
	struct pending *pending = &run->engine->pending[op - run->area->ops];
	struct npuq_dump_plan *plan = pending->plan;

	/* The device is done, so the deadline has been met however long the writer takes. */
	WRITE_ONCE(op->overdue, op->serial);
	if (plan->config->public.kind == NPUQ_DUMP_DATA)
		npuq_data_dump_end(&pending->data, run, plan, op);
	else if (plan->config->public.kind == NPUQ_DUMP_OVERFLOW)
		npuq_overflow_end(run, plan, op, pending->saved);
	else
		npuq_watcher_look(run, plan, op);
	forget(pending);
}

int npuq_dump_flush(struct npuq_dump_counters *counters)
{
	int ret = npuq_attendants_collect();

	npuq_backlog_drain();
	return npuq_counters_settle(counters) ?: ret;
}

static __attribute__((destructor)) void finish_at_exit(void)
{
	npuq_attendants_collect();
	npuq_backlog_finish();
}
