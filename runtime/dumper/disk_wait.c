// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "dumper/disk_wait.h"
#include "dumper/counters.h"

struct npuq_disk_wait npuq_disk_wait_begin(struct npuq_dumped_run *run, struct npuq_config *config)
{
	struct npuq_disk_wait wait = { run, .start = npuq_now_coarse() };

	npuq_fetch_add(&run->area->disk_waits, 1);
	npuq_count_wait();
	if (!atomic_exchange(&config->counters->warned_of_waits, true))
		npuq_log(
			NPUQ_LOG_WARNING,
			"operators are waiting for the dump disk, at %s; dump less, use a faster disk, or set npuq_when_behind to drop",
			config->absolute_path);
	wait.shown = npuq_shown_begin(npuq_shm_of(run->group), NPUQ_WAIT_FOR_DUMPS, npuq_now());
	return wait;
}

/* Another thread may begin an operator in the slot meanwhile, whose time must stand. */
static void leave_out_of_age(struct npuq_shm_op *op, uint64_t start, uint64_t end)
{
	uint64_t begin = READ_ONCE(op->begin_time);

	if (begin < end)
		npuq_cas(&op->begin_time, begin, begin + end - npuq_max(begin, start));
}

void npuq_disk_wait_end(const struct npuq_disk_wait *wait)
{
	struct npuq_dumped_run *run = wait->run;
	uint64_t end;

	if (!run)
		return;
	end = npuq_now_coarse();
	for (struct npuq_shm_op *op = run->area->ops; op < run->area->ops + run->op_count; op++)
		if (npuq_op_is_open(run->area, op))
			leave_out_of_age(op, wait->start, end);
	npuq_fetch_add(&run->area->disk_waits, -1);
	if (wait->shown)
		npuq_shown_end(npuq_shm_of(run->group), &run->group->watches.lingering, wait->shown,
			       NPUQ_WAIT_FOR_DUMPS);
}
