/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Writing spans. Nothing here waits, takes a lock, or fails other than by counting a loss.
 *
 * A thread leases a chunk and fills it. The chunk's lease word holds the member, a serial, a count
 * and a busy bit, which the thread sets by compare-and-swap for the length of one write. The tracer
 * copies a chunk that is not busy and takes it back by another, so a thread that idles, ends or dies
 * keeps nothing, and one that is stopped in mid-write keeps one chunk.
 */
#ifndef NPUQ_QUEUE_SPAN_H
#define NPUQ_QUEUE_SPAN_H

#include <npuq/model.h>

#include "queue/group.h"

#define NPUQ_LEASE_BUSY 0x80ULL
#define NPUQ_LEASE_COUNT_MASK 0x7fULL
#define NPUQ_LEASE_SERIAL_SHIFT 8
#define NPUQ_LEASE_MEMBER_SHIFT 32

/* A session with this bit tells time by the processor's counter, and others by npuq_now(). */
#define NPUQ_SESSION_COUNTS_CYCLES 1ULL

enum npuq_label_part {
	NPUQ_LABEL_NAME, /* an operator's or a queue's */
	NPUQ_LABEL_TYPE,
	NPUQ_LABEL_SCOPE, /* the model, or a channel's URL */
	NPUQ_LABEL_PARTS,
};

#define NPUQ_MAX_LABEL_TEXT ((NPUQ_CHUNK_SPANS - 1) * sizeof(struct npuq_shm_span))

/* Remembers the number under which the tracer has been told some names. All zeros at first. */
struct npuq_label {
	__u64 session_and_number;
};

static inline uint64_t npuq_session(const struct npuq_shm *shm)
{
	return READ_ONCE(shm->header->tracing.session);
}

/* The one test that a call pays for while tracing is off. */
#define npuq_is_traced(shm) unlikely(npuq_session(shm))

static inline uint64_t npuq_ticks(uint64_t session)
{
#ifdef __x86_64__
	if (likely(session & NPUQ_SESSION_COUNTS_CYCLES)) {
		uint32_t low, high;

		__asm__ __volatile__("rdtsc" : "=a"(low), "=d"(high));
		return (uint64_t)high << 32 | low;
	}
#endif
	return npuq_now();
}

static inline struct npuq_timing npuq_span_begin(const struct npuq_shm *shm)
{
	uint64_t session = npuq_session(shm);

	return (struct npuq_timing){ session, unlikely(session) ? npuq_ticks(session) : 0 };
}

/* 0 until npuq_label_announce() has succeeded in @session. */
static inline uint32_t npuq_label_number(const struct npuq_label *label, uint64_t session)
{
	uint64_t word = READ_ONCE(label->session_and_number);

	return word >> 32 == (uint32_t)session ? word : 0;
}

/* Points @parts into @dbg. Those of an operator that cannot be read are left alone. */
void npuq_op_label(const struct npuq_dbg *dbg, uint32_t index,
		   struct npuq_text parts[NPUQ_LABEL_PARTS]);

/* Returns the number. Without room it returns 0, and counts the span that wanted it as lost. */
uint32_t npuq_label_announce(struct npuq_group *group, uint64_t session, struct npuq_label *label,
			     const struct npuq_text parts[NPUQ_LABEL_PARTS]);

void npuq_span_write(struct npuq_group *group, uint64_t session, const struct npuq_shm_span *span);
void npuq_span_count_lost(struct npuq_group *group);

/*
 * Times, labels and writes a span of @queue, or of its channel to @url. One that began before
 * tracing did has no length, and is there for the message's arrow to reach.
 */
void npuq_span_end(struct npuq_group *group, struct npuq_timing timing, struct npuq_label *label,
		   const char *queue, const char *url, struct npuq_shm_span *span);

/* The lengths of a chain's mbufs. */
uint64_t npuq_message_bytes(struct npuq_shm *shm, struct npuq_shm_mbuf *first);

static inline void npuq_span_describe(struct npuq_shm_span *span, struct npuq_shm *shm,
				      struct npuq_shm_mbuf *message)
{
	span->transaction_id = *npuq_shm_transaction_id(shm, message);
	span->bytes = npuq_message_bytes(shm, message);
}

#endif
