/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * A call sends a request to a queue's workers, who lease it, and waits for its one outcome: a reply,
 * or a failure with its cause. Threads may share a client, and one thread uses a call at a time.
 */
#ifndef NPUQ_CALL_H
#define NPUQ_CALL_H

#include <npuq/lease.h>

struct npuq_client;
struct npuq_call;

/* Opens the queue @name, creating it if it is missing. -EINVAL if it drops messages. */
NPUQ_API int npuq_client_open(struct npuq_group *group, const char *name, struct npuq_client **out);

/* Close its calls first. @client may be null. */
NPUQ_API void npuq_client_close(struct npuq_client *client);

/*
 * Sends @request and waits for the reply, which the caller then owns. It always takes @request over.
 * -EREMOTEIO if the request failed: @failure, which may be null, says why. Any other error, such as
 * -ETIMEDOUT or -EINTR, cancels the call.
 */
NPUQ_API int npuq_call(struct npuq_client *client, struct npuq_mbuf *request, int64_t timeout_ns,
		       struct npuq_mbuf **reply, struct npuq_failure *failure);

struct npuq_call_opts {
	size_t struct_size;
	/*
	 * Of a request that is yet to be allocated. Opening then waits, in order of arrival, until the
	 * queue's earlier calls and this one take up to a third of the group, so that many callers
	 * with large requests leave the workers room for their replies. One that is stopped, or
	 * has not sent its request a second after its turn came, holds up no others.
	 */
	uint64_t size;
	/*
	 * Unless 0, npuq_client_next() gives this once the call has an outcome. Without it, workers
	 * take it that the thread will wait for this call and make no other meanwhile.
	 */
	uint64_t tag;
};

/* The steps of npuq_call(), for several calls at once and for large requests. */
NPUQ_API int npuq_call_open(struct npuq_client *client, const struct npuq_call_opts *opts,
			    int64_t timeout_ns, struct npuq_call **out);

/* As npuq_enqueue(): after a failure the caller still owns @request. -EALREADY the second time. */
NPUQ_API int npuq_call_send(struct npuq_call *call, struct npuq_mbuf *request, int64_t timeout_ns);

/* As npuq_call(), but other errors leave the call open. -EALREADY unless an outcome is to come. */
NPUQ_API int npuq_call_wait(struct npuq_call *call, int64_t timeout_ns, struct npuq_mbuf **reply,
			    struct npuq_failure *failure);

/*
 * Frees @call, which may be null. If it has had no outcome it is cancelled: workers pass over a
 * request that they have not begun, and a reply is freed.
 */
NPUQ_API void npuq_call_close(struct npuq_call *call);

/*
 * For a caller that would keep @reply while it makes more calls. False once half of the group is in
 * use: it should then copy the reply and free it, or the workers may find no room for the next ones.
 */
NPUQ_API bool npuq_client_may_keep(struct npuq_client *client, struct npuq_mbuf *reply);

/* Waits for an outcome of any call that has a tag. Gives each such call's tag once. */
NPUQ_API int npuq_client_next(struct npuq_client *client, int64_t timeout_ns, uint64_t *tag);

/* See npuq_group_memory_fd(). It matches npuq_client_next(). */
NPUQ_API int npuq_client_fd(struct npuq_client *client);

#endif
