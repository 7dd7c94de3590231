// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

#include "common/text.h"
#include "dumper/snapshot.h"
#include "dumper/watcher.h"

/* An mbuf is the same one until it is given up. Other memory is taken to be for one step. */
static bool lasts(struct npuq_dumped_run *run, const struct npuq_shm_operand *operand,
		  bool same_step)
{
	struct npuq_shm_mbuf *mbuf;

	if (operand->place != NPUQ_IN_MBUF)
		return same_step;
	return !npuq_shm_resolve(npuq_shm_of(run->group), operand->handle, NPUQ_BORROW, &mbuf);
}

/* The program may have unmapped it since the operator ended, so the kernel does the reading. */
static void fill_warily(struct npuq_dump_tensor *tensor, const struct npuq_shm_operand *operand)
{
	const struct iovec to = { (void *)tensor->tensor.data, operand->size };
	const struct iovec from = { (void *)(uintptr_t)operand->offset, operand->size };

	if (process_vm_readv(getpid(), &to, 1, &from, 1, 0) != (ssize_t)operand->size)
		tensor->mark = NPUQ_DUMP_MISSING;
}

/* Returns false if no output is left. */
static bool mark_those_gone(struct npuq_snapshot *snapshot, const struct npuq_shm_op *watched,
			    uint64_t step)
{
	bool any = false;

	for (size_t i = 0; i < snapshot->incident.dump.tensor_count; i++) {
		struct npuq_dump_tensor *tensor = &snapshot->tensors[i];

		if (tensor->mark != NPUQ_DUMP_MISSING &&
		    !lasts(snapshot->run, npuq_operand_of(watched, tensor), watched->step == step))
			tensor->mark = NPUQ_DUMP_MISSING;
		any |= tensor->mark != NPUQ_DUMP_MISSING;
	}
	return any;
}

/* @watched's outputs, under the ids of @after, as "<after>_To_<watched>". Null if they are gone. */
static struct npuq_job *reserve_after(struct npuq_snapshot *snapshot,
				      const struct npuq_shm_op *watched,
				      const struct npuq_shm_op *after)
{
	const struct npuq_record_op ids = { .op_index = after->op_index };
	struct npuq_dump dump = snapshot->incident.dump;
	struct npuq_job *job = NULL;
	struct npuq_dbg_op *known;
	struct npuq_text first;
	char *name;

	if (!mark_those_gone(snapshot, watched, after->step))
		return NULL;
	known = after->op_index == NPUQ_OP_BY_ID ? NULL :
						   npuq_incident_read_op(&snapshot->incident, &ids);
	first = known ? known->name : NPUQ_TEXT("unknown");
	if (after->op_index == NPUQ_OP_UNDECLARED)
		first = text_of(after->name);
	if (asprintf(&name, "%.*s_To_%s", (int)first.length, first.data, dump.op_name) < 0) {
		npuq_backlog_fail(snapshot->plan->config, after->step, npuq_fail_nomem());
	} else {
		dump.op_name = name;
		dump.task_id = after->task;
		dump.stream_id = after->stream;
		snapshot->record.op.step = after->step;
		job = npuq_snapshot_reserve(snapshot, &dump);
		free(name);
	}
	npuq_dbg_op_free(known);
	return job;
}

static void dump_outputs(struct npuq_dumped_run *run, struct npuq_dump_plan *plan,
			 const struct npuq_shm_op *watched, const struct npuq_shm_op *after)
{
	bool itself = watched->op_index == after->op_index;
	struct npuq_snapshot snapshot;
	struct npuq_job *job;

	if (npuq_snapshot_open(&snapshot, run, plan, watched))
		return;
	npuq_snapshot_narrow(&snapshot);
	job = itself ? npuq_snapshot_reserve(&snapshot, &snapshot.incident.dump) :
		       reserve_after(&snapshot, watched, after);
	npuq_snapshot_close(&snapshot);
	if (!job)
		return;
	for (size_t i = 0; i < job->dump.tensor_count; i++) {
		struct npuq_dump_tensor *tensor = &job->tensors[i];
		const struct npuq_shm_operand *operand = npuq_operand_of(watched, tensor);

		if (!itself && tensor->mark != NPUQ_DUMP_MISSING &&
		    operand->place == NPUQ_IN_PROCESS)
			fill_warily(tensor, operand);
		else
			npuq_tensor_fill(run, tensor, operand);
	}
	npuq_dump_plan_submit(plan, job);
}

void npuq_watcher_look(struct npuq_dumped_run *run, struct npuq_dump_plan *plan,
		       const struct npuq_shm_op *op)
{
	if (op->op_index == NPUQ_OP_WHOLE_MODEL)
		return;
	pthread_mutex_lock(&plan->watched_lock);
	for (struct npuq_shm_op *watched = plan->watched;
	     watched < plan->watched + plan->watched_count; watched++) {
		if (watched->op_index == op->op_index)
			*watched = *op;
		if (watched->operand_count)
			dump_outputs(run, plan, watched, op);
	}
	pthread_mutex_unlock(&plan->watched_lock);
}
