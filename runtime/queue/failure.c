// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Failed messages: explaining them, sending them back, and what a supervisor adds. */
#include <stdio.h>
#include <sys/wait.h>

#include <npuq/flow.h>

#include "core/capture.h"
#include "core/failure.h"
#include "core/lease.h"
#include "queue/failure.h"
#include "queue/mbuf.h"
#include "queue/queue.h"

bool npuq_failure_is_settled(struct npuq_shm *shm, uint32_t failure)
{
	struct npuq_shm_failure note;

	if (npuq_failure_cause_of(failure) == NPUQ_FAILURE_ERROR ||
	    npuq_failure_cause_of(failure) == NPUQ_FAILURE_LEFT ||
	    !npuq_failure_read(shm, failure, &note))
		return true;
	if (npuq_observe(&npuq_shm_member(shm, note.member)->status) ==
	    npuq_member_status(NPUQ_DEAD, note.member))
		return false;
	return !note.supervisor || !npuq_shm_is_alive(shm, note.supervisor) ||
	       npuq_exit_read(shm, note.member) >= 0;
}

static void print_end(FILE *to, enum npuq_failure_cause cause, int status)
{
	if (cause == NPUQ_FAILURE_DEADLINE)
		fputs("outlasted its deadline", to);
	else if (cause == NPUQ_FAILURE_LEFT)
		fputs("left the queue without finishing it", to);
	else if (cause == NPUQ_FAILURE_ERROR)
		fputs("reported an error", to);
	else if (status < 0)
		fputs("died", to);
	else if (WIFSIGNALED(status))
		fprintf(to, "was killed by signal %d (%s)", WTERMSIG(status),
			strsignal(WTERMSIG(status)));
	else
		fprintf(to, "exited with status %d", WEXITSTATUS(status));
}

static void put_in_words(struct npuq_failure *failure, int status)
{
	char name[4 * NPUQ_FAILURE_OP_NAME_SIZE];
	FILE *to = fmemopen(failure->text, sizeof(failure->text), "w");

	if (!to)
		return;
	fputs("the worker ", to);
	if (failure->pid)
		fprintf(to, "with pid %u ", failure->pid);
	print_end(to, failure->cause, status);
	if (*failure->op_name)
		fprintf(to, " in operator '%s'",
			npuq_printable(name, sizeof(name), failure->op_name,
				       strlen(failure->op_name)));
	if (*failure->op_type)
		fprintf(to, " (%s)",
			npuq_printable(name, sizeof(name), failure->op_type,
				       strlen(failure->op_type)));
	if (failure->deliveries)
		fprintf(to, ", on delivery %u", failure->deliveries);
	fclose(to);
}

void npuq_failure_describe(struct npuq_shm *shm, uint32_t failure, struct npuq_failure *out)
{
	struct npuq_shm_failure note;
	int status = npuq_failure_read(shm, failure, &note) ? npuq_exit_read(shm, note.member) : -1;

	*out = (struct npuq_failure){ sizeof(*out), npuq_failure_cause_of(failure), note.deliveries,
				      note.pid };
	if (out->cause != NPUQ_FAILURE_ERROR && status >= 0 && WIFSIGNALED(status))
		out->signal = WTERMSIG(status);
	memcpy(out->op_name, note.op_name, sizeof(out->op_name));
	memcpy(out->op_type, note.op_type, sizeof(out->op_type));
	memcpy(out->text, note.text, sizeof(note.text));
	if (!*out->text)
		put_in_words(out, status);
}

int npuq_mbuf_failure(struct npuq_mbuf *mbuf, struct npuq_failure *failure)
{
	struct npuq_failure ours;
	struct npuq_found found;
	int ret = npuq_mbuf_find(NULL, mbuf, NPUQ_BORROW, &found);
	uint32_t word;

	if (ret)
		return ret;
	word = found.mbuf->has_head ? npuq_shm_head(found.shm, found.mbuf)->failure : 0;
	if (!word)
		return npuq_fail_fast(-ENODATA, "the message has not been set aside");
	npuq_failure_describe(found.shm, word, &ours);
	return npuq_copy_stats(failure, &ours, sizeof(ours));
}

/* A lease on the failed queue, with a reference copy as its result. -EAGAIN if there is none. */
static int retry_one(struct npuq_queue *failed, struct npuq_queue *queue, int64_t timeout_ns)
{
	struct npuq_mbuf *leased, *copy = NULL;
	int ret;

	do
		ret = npuq_lease(failed, 0, &leased);
	while (ret == -ESHUTDOWN);
	if (ret)
		return ret == -EAGAIN ? -ENODATA : ret;
	ret = npuq_mbuf_ref(leased, &copy);
	if (!ret) {
		/* The stream that it ended is long over. */
		npuq_mbuf_head(copy)->flow_flags &= ~NPUQ_FLOW_EOS;
		ret = npuq_lease_finish(failed, leased, copy, queue, timeout_ns);
	}
	if (ret) {
		npuq_mbuf_free(copy);
		npuq_lease_give_back(failed, leased);
	}
	return ret;
}

static int retry(struct npuq_queue *failed, struct npuq_queue *queue, uint64_t count,
		 int64_t timeout_ns, uint64_t *moved)
{
	struct npuq_queue_stats stats = { sizeof(stats) };
	int ret = npuq_queue_stats(failed, &stats);

	/* Those that fail again meanwhile stay. */
	count = npuq_min(count, (uint64_t)stats.length + stats.returned);
	/* However often this is killed, that says nothing of the message. */
	WRITE_ONCE(failed->ring.queue->max_deliveries, NPUQ_MAX_DELIVERIES);
	while (!ret && *moved < count) {
		ret = retry_one(failed, queue, timeout_ns);
		*moved += !ret;
	}
	npuq_set_aside_soon(queue->group);
	return ret == -ENODATA ? 0 : ret;
}

int npuq_queue_retry(struct npuq_group *group, const char *name, uint64_t count, int64_t timeout_ns,
		     uint64_t *moved)
{
	const struct npuq_queue_opts existing = { sizeof(existing), NPUQ_OPEN_EXISTING };
	char failed_name[NPUQ_QUEUE_NAME_SIZE + sizeof(NPUQ_FAILED_SUFFIX)];
	struct npuq_queue *queue, *failed = NULL;
	int ret = npuq_queue_open(group, name, &existing, &queue);

	*moved = 0;
	if (ret)
		return ret;
	npuq_set_aside_soon(group);
	snprintf(failed_name, sizeof(failed_name), "%s" NPUQ_FAILED_SUFFIX, name);
	ret = npuq_queue_open(group, failed_name, &existing, &failed);
	if (!ret)
		ret = retry(failed, queue, count, timeout_ns, moved);
	npuq_queue_close(failed);
	npuq_queue_close(queue);
	return ret == -ENOENT ? 0 : ret;
}

int64_t npuq_worker_time_left(struct npuq_group *group, uint32_t member)
{
	struct npuq_shm *shm = npuq_shm_of(group);
	uint64_t now = npuq_now(), first_due = UINT64_MAX;

	if (npuq_group_check(group) || !npuq_shm_is_alive(shm, member))
		return NPUQ_FOREVER;
	for (uint32_t index = npuq_shm_mbuf_top(shm); index-- > 1;) {
		uint64_t state = npuq_observe(&shm->mbufs[index].state), due;
		struct npuq_shm_lease *lease = &shm->leases[index];

		if (npuq_state_who(state) != npuq_member_slot(member) ||
		    !npuq_lease_is_timed(lease, state))
			continue;
		due = READ_ONCE(lease->due);
		first_due = npuq_min(first_due, due);
		/* Also for when the worker is stopped with the lock, so that no trigger can fire. */
		if (due <= now)
			WRITE_ONCE(lease->overdue, true);
	}
	if (first_due > now)
		return first_due == UINT64_MAX ? NPUQ_FOREVER : (int64_t)(first_due - now);
	if (shm->records)
		npuq_capture_overdue(shm, member);
	else
		npuq_shm_wake(shm, NPUQ_EVENT_RECORDS);
	return 0;
}

int npuq_worker_report_exit(struct npuq_group *group, uint32_t member, int status)
{
	int ret = npuq_group_check(group);

	if (ret)
		return ret;
	npuq_exit_note(npuq_shm_of(group), member, (uint16_t)status);
	npuq_backend_reap(&group->membership);
	npuq_shm_notify_callers(npuq_shm_of(group));
	return 0;
}
