// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "dumper/backlog.h"
#include "dumper/plan.h"
#include "dumpfile/names.h"
#include "model/dbg.h"

#define MAX_WARNINGS 8

void npuq_dump_plan_put(struct npuq_dump_plan *plan)
{
	if (!plan || --plan->references)
		return;
	free(plan->watched);
	npuq_dump_selection_free(plan->selection);
	npuq_config_put(plan->config);
	free(plan->folder);
	free(plan);
}

static int choose_folder(struct npuq_dump_plan *plan, const struct npuq_dbg *dbg,
			 const struct npuq_run_opts *opts)
{
	const struct npuq_dump_config *config = &plan->config->public;
	char model[NAME_MAX + 1], process[24] = "", worker[24] = "";
	int length;

	if (plan->has_steps) {
		npuq_model_folder_name(model, npuq_dbg_model_name(dbg));
		if (config->worker >= 0) {
			snprintf(process, sizeof(process), "/pid%d", getpid());
			snprintf(worker, sizeof(worker), "/%" PRId64, config->worker);
		}
		length = asprintf(&plan->folder, "%s/%u%s/%s/%u%s", config->root, opts->device,
				  process, model, opts->model_id, worker);
	} else {
		length = asprintf(&plan->folder, "%s/%u", config->root, opts->device);
	}
	if (length >= 0)
		return 0;
	plan->folder = NULL;
	return npuq_fail_nomem();
}

static int list_watched(struct npuq_dump_plan *plan)
{
	const struct npuq_dump_selection *selection = plan->selection;
	size_t room = 1;

	for (uint32_t i = 0; i < selection->op_count; i++)
		room += selection->ops[i].watched;
	plan->watched = aligned_alloc(_Alignof(struct npuq_shm_op), room * sizeof(*plan->watched));
	if (!plan->watched)
		return npuq_fail_nomem();
	for (uint32_t i = 0; i < selection->op_count; i++)
		if (selection->ops[i].watched)
			plan->watched[plan->watched_count++] =
				(struct npuq_shm_op){ .op_index = i };
	return 0;
}

static int select_ops(struct npuq_dump_plan *plan)
{
	const struct npuq_dump_config *config = &plan->config->public;
	int ret = npuq_dump_select(config, plan->dbg, plan->model_file, &plan->selection);

	if (ret)
		return ret;
	for (size_t i = 0; i < MAX_WARNINGS && plan->selection->unmatched[i]; i++)
		npuq_log(NPUQ_LOG_WARNING, "%s", plan->selection->unmatched[i]);
	plan->otherwise.selected = plan->selection->whole;
	return config->kind == NPUQ_DUMP_WATCHER ? list_watched(plan) : 0;
}

int npuq_dump_plan_create(struct npuq_config *config, const struct npuq_dumped_run *run,
			  const struct npuq_run_opts *opts, struct npuq_dump_plan **out)
{
	const struct npuq_dbg *dbg = run->model && !opts->single_ops ? run->model->dbg : NULL;
	struct npuq_dump_plan *plan;
	int ret;

	*out = NULL;
	if (!npuq_config_dumps_ops(config) ||
	    !(dbg ? config->public.models : config->public.single_ops))
		return 0;
	plan = malloc(sizeof(*plan));
	if (!plan)
		return npuq_fail_nomem();
	*plan = (struct npuq_dump_plan){
		.references = 1,
		.config = npuq_config_get(config),
		.otherwise.selected = true,
		.dbg = dbg,
		.model_file = opts->model_file,
		.has_steps = dbg,
		.watched_lock = PTHREAD_MUTEX_INITIALIZER,
	};
	ret = choose_folder(plan, dbg, opts);
	if (!ret && dbg)
		ret = select_ops(plan);
	if (ret)
		npuq_dump_plan_put(plan);
	else
		*out = plan;
	return ret;
}

/* It is chosen as the only operator of its model would be. */
struct npuq_dump_choice npuq_dump_plan_choose_undeclared(const struct npuq_dump_plan *plan,
							 const char *name, const char *type)
{
	const struct npuq_dump_selection *selection = NULL;
	struct npuq_dump_choice choice = plan->otherwise;
	struct npuq_dbg_builder *builder;
	struct npuq_dbg *alone = NULL;

	if (npuq_dbg_builder_start(npuq_dbg_model_name(plan->dbg), &builder))
		return choice;
	npuq_dbg_builder_add_kernel(builder, name, type, NULL, 0, NULL, 0);
	if (!npuq_dbg_builder_finish(builder, &alone) &&
	    !npuq_dump_select(&plan->config->public, alone, plan->model_file, &selection))
		choice = selection->ops[0];
	npuq_dump_selection_free(selection);
	npuq_dbg_close(alone);
	return choice;
}

/* Readers put dumps in order by their times. */
void npuq_dump_plan_submit(struct npuq_dump_plan *plan, struct npuq_job *job)
{
	uint64_t now = npuq_wall_time() / 1000, last = plan->last_time_us;

	/* See npuq_operand_of(). */
	for (size_t i = 0; i < job->dump.tensor_count; i++)
		job->tensors[i].offset = job->tensors[i].arg_index = 0;
	do {
		job->dump.time_us = npuq_max(now, last + 1);
	} while (!atomic_compare_exchange_weak(&plan->last_time_us, &last, job->dump.time_us));
	npuq_backlog_submit(job);
}
