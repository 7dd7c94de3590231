/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * A lease lends a message to one of any number of workers, who finishes it, fails it or gives it
 * back. If the worker dies or leaves the queue first, the message is delivered again: before newer
 * ones, and alone. After its last delivery it is set aside in the queue "<name>.failed".
 *
 * A leased mbuf is borrowed and read-only, and one thread uses it at a time. A call that ends a
 * lease fails as <npuq/mbuf.h> lists, and with -EPERM for an mbuf that is no lease of that queue's.
 */
#ifndef NPUQ_LEASE_H
#define NPUQ_LEASE_H

#include <npuq/queue.h>

struct npuq_lease_opts {
	size_t struct_size;
	/*
	 * A lease that lasts this long fires a trigger, within about 20 ms more. The worker keeps the
	 * lease. On the embedded back end this starts one thread, which lasts until the group is closed.
	 */
	uint64_t deadline_ns;
	/* For the whole queue, from now on. 0 leaves it as it is, which at first is 3. Up to 255. */
	uint32_t max_deliveries;
	/* The id of a member that will call npuq_worker_report_exit() for this one, or 0. */
	uint32_t supervisor;
};

/* Optional. Call it before any thread leases through this handle. */
NPUQ_API int npuq_lease_configure(struct npuq_queue *queue, const struct npuq_lease_opts *opts);

/*
 * Leases the next message, waiting while there is none. Each handle gets -ESHUTDOWN once for each end
 * of a stream, when the other handles have finished that stream's messages. -ENAMETOOLONG if the
 * queue's name has over 120 bytes, and -EPERM for an exclusive reader.
 */
NPUQ_API int npuq_lease(struct npuq_queue *queue, int64_t timeout_ns, struct npuq_mbuf **out);

/*
 * Leases up to @count messages, waiting at most @max_wait_ns after the first. Returns how many, or
 * the first one's error. A thread that has twice been the only caller of npuq_call() is not kept
 * waiting for others, and a batch ends early rather than take the memory that its results need.
 */
NPUQ_API int npuq_lease_batch(struct npuq_queue *queue, int64_t timeout_ns, uint64_t max_wait_ns,
			      struct npuq_mbuf **out, unsigned int count);

/* Counting this one; or 0 if @leased is no lease. */
NPUQ_API unsigned int npuq_lease_deliveries(struct npuq_mbuf *leased);

/*
 * Publishes @result and frees @leased, in one step as far as a kill can tell. The result of a call
 * goes to its caller, and any other to @output, for room in which this may wait. Either may be null:
 * a caller then gets an empty reply, and a result that has nowhere to go is freed. A result without
 * a transaction id gets the request's. After a failure the caller still has both.
 */
NPUQ_API int npuq_lease_finish(struct npuq_queue *queue, struct npuq_mbuf *leased,
			       struct npuq_mbuf *result, struct npuq_queue *output,
			       int64_t timeout_ns);

/*
 * Ends a lease with an error, which @text explains. A caller is told, and any other message is set
 * aside. There is no further delivery. Never waits for room.
 */
NPUQ_API int npuq_lease_fail(struct npuq_queue *queue, struct npuq_mbuf *leased, const char *text);

/* Has the message delivered again, alone. This delivery does not count. */
NPUQ_API int npuq_lease_give_back(struct npuq_queue *queue, struct npuq_mbuf *leased);

/* Ends the lease as leaving the queue would: this delivery counts, and may be the last. */
NPUQ_API int npuq_lease_abandon(struct npuq_queue *queue, struct npuq_mbuf *leased);

/*
 * Has the lease become overdue @deadline_ns from now, or with 0 never: for slow work that is getting
 * on, or before a wait for room. -EINVAL unless the handle was configured with a deadline.
 */
NPUQ_API int npuq_lease_renew(struct npuq_queue *queue, struct npuq_mbuf *leased,
			      uint64_t deadline_ns);

/*
 * For workers whose results go to @output. Each calls the first before it leases, and the second after
 * every -ESHUTDOWN. @output then gets one end for each of the queue's, between the two streams'
 * results, whichever workers start late or are killed. A result's own NPUQ_FLOW_EOS is cleared.
 * The second may wait for room, and after a failure is called again.
 */
NPUQ_API int npuq_lease_track_ends(struct npuq_queue *queue);
NPUQ_API int npuq_lease_pass_end(struct npuq_queue *queue, struct npuq_queue *output,
				 int64_t timeout_ns);

#define NPUQ_FAILURE_TEXT_SIZE 4096

/* The caller sets struct_size. */
struct npuq_failure {
	size_t struct_size;
	enum npuq_failure_cause cause;
	/* From here to the text, what is unknown is 0 or empty. */
	uint32_t deliveries;
	/* Of the last worker, as it saw itself. */
	uint32_t pid;
	/* That ended it, if the module or its supervisor saw. */
	int32_t signal;
	/* The operator that it was in. */
	char op_name[NPUQ_FAILURE_OP_NAME_SIZE];
	char op_type[NPUQ_FAILURE_OP_TYPE_SIZE];
	/* What npuq_lease_fail() was given, cut to fit; or else all the above in a sentence. */
	char text[NPUQ_FAILURE_TEXT_SIZE];
};

/*
 * Why a message from a failed queue is there; -ENODATA for any other. The group keeps the details
 * of its last 512 failures, with 255 bytes of text, and of earlier ones only the cause.
 */
NPUQ_API int npuq_mbuf_failure(struct npuq_mbuf *mbuf, struct npuq_failure *failure);

/*
 * Moves up to @count of the messages that "<name>.failed" has now to the end of the queue, as new
 * ones. Waits for room, and a kill loses and repeats none. *@moved is set even after a failure.
 */
NPUQ_API int npuq_queue_retry(struct npuq_group *group, const char *name, uint64_t count,
			      int64_t timeout_ns, uint64_t *moved);

/*
 * For a supervisor. How long until one of @member's leases is overdue, or NPUQ_FOREVER if it has
 * none with a deadline. Once this has given 0 the trigger has fired, and if the worker is killed
 * the cause is NPUQ_FAILURE_DEADLINE.
 */
NPUQ_API int64_t npuq_worker_time_left(struct npuq_group *group, uint32_t member);

/* Says how @member's process ended, as waitpid() gave it, and has its leases delivered again. */
NPUQ_API int npuq_worker_report_exit(struct npuq_group *group, uint32_t member, int status);

#endif
