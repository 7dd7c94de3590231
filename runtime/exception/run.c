// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stdlib.h>

#include "common/error.h"
#include "exception/run.h"
#include "queue/deadline.h"
#include "queue/mbuf.h"

#define DEFAULT_MAX_OPEN 64

static struct npuq_shm_run *claim_entry(struct npuq_shm *shm)
{
	for (uint64_t index = 0; index < NPUQ_MAX_RUNS; index++) {
		struct npuq_shm_run *entry = &shm->header->runs[index];

		/* The top comes first, so that cleaning up after us looks this far. */
		npuq_cas(&shm->header->run_top, index, index + 1);
		if (!READ_ONCE(entry->owner) && npuq_cas(&entry->owner, 0, shm->member))
			return entry;
	}
	return NULL;
}

static int publish_run(struct npuq_run *run, const struct npuq_run_opts *opts)
{
	uint64_t size = npuq_run_area_size(run->op_count);
	struct npuq_shm *shm = npuq_shm_of(run->group);
	struct npuq_shm_run *entry;
	int ret;

	ret = npuq_patiently(shm, npuq_shm_alloc_in(shm, NPUQ_HEAP_SYSTEM, NPUQ_PRIVATE, size,
						    &run->area_mbuf));
	if (ret)
		return npuq_group_fail(run->group, ret, "open a run");
	run->area = memset(npuq_data_of(shm, run->area_mbuf), 0, size);
	entry = claim_entry(shm);
	if (!entry)
		return npuq_fail(-ENFILE, "group '%s' has its limit of %d runs", run->group->name,
				 NPUQ_MAX_RUNS);
	run->entry = entry;
	WRITE_ONCE(entry->model, run->model ? npuq_shm_handle(shm, run->model->mbuf) : 0);
	WRITE_ONCE(entry->session, opts->session);
	WRITE_ONCE(entry->deadline_ns, opts->deadline_ns);
	WRITE_ONCE(entry->op_count, run->op_count);
	WRITE_ONCE(entry->device, opts->device);
	WRITE_ONCE(entry->model_id, opts->model_id);
	WRITE_ONCE(entry->exception_level, 0);
	npuq_publish(&entry->area, npuq_shm_place(shm, run->area_mbuf));

	return opts->deadline_ns ? npuq_deadlines_keep(run->group) : 0;
}

static void list_run(struct npuq_run *run)
{
	pthread_mutex_lock(&run->group->runs_lock);
	run->next = run->group->runs;
	run->group->runs = run;
	pthread_mutex_unlock(&run->group->runs_lock);
}

static void unlist_run(struct npuq_run *run)
{
	struct npuq_run **link = &run->group->runs;

	pthread_mutex_lock(&run->group->runs_lock);
	while (*link && *link != run)
		link = &(*link)->next;
	if (*link)
		*link = run->next;
	pthread_mutex_unlock(&run->group->runs_lock);
}

int npuq_run_open(struct npuq_group *group, struct npuq_model *model,
		  const struct npuq_run_opts *opts, struct npuq_run **out)
{
	struct npuq_run_opts ours = {};
	struct npuq_run *run;
	int ret = npuq_group_check(group);

	if (!ret)
		ret = npuq_copy_opts(&ours, offsetof(typeof(ours), reserved), opts);
	if (ret)
		return ret;
	if (model && model->group != group)
		return npuq_fail(-EXDEV, "the model was registered by another group or member");
	if (ours.max_open > NPUQ_MAX_OPEN_OPS)
		return npuq_fail(-EINVAL, "a run can have at most %d operators open",
				 NPUQ_MAX_OPEN_OPS);
	run = malloc(sizeof(*run));
	if (!run)
		return npuq_fail_nomem();
	*run = (struct npuq_run){
		.group = group,
		.model = model,
		.op_count = ours.max_open ?: DEFAULT_MAX_OPEN,
		.device_reader = ours.device_reader,
	};
	npuq_group_get(group);
	if (model)
		model->references++;
	ret = publish_run(run, &ours);
	if (!ret)
		ret = npuq_dumper_open(&run->dumper,
				       (struct npuq_dumped_run){ group, model ? &model->info : NULL,
								 run->entry, run->area,
								 run->op_count, run->device_reader,
								 &run->last_serial },
				       &ours);
	if (ret) {
		npuq_run_close(run);
		return ret;
	}
	list_run(run);
	*out = run;
	return 0;
}

static void withdraw_run(struct npuq_run *run)
{
	unlist_run(run);
	if (run->entry) {
		for (uint32_t slot = 0; slot < run->op_count; slot++)
			if (npuq_op_is_open(run->area, &run->area->ops[slot]))
				npuq_op_abandon(run, slot);
		npuq_run_withdraw(run->entry);
	}
	if (run->area_mbuf)
		npuq_shm_free(npuq_shm_of(run->group), NULL, run->area_mbuf);
}

void npuq_run_close(struct npuq_run *run)
{
	if (!run)
		return;
	npuq_dumper_close(&run->dumper);
	if (run->group->open)
		withdraw_run(run);
	npuq_model_close(run->model);
	npuq_group_put(run->group);
	free(run);
}

void npuq_run_set_step(struct npuq_run *run, uint64_t step)
{
	run->step = step;
}
