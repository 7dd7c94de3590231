// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <unistd.h>

#include "common/text.h"
#include "common/thread_memory.h"
#include "common/util.h"
#include "core/chain.h"
#include "queue/span.h"

/* Chunks come free in about the order that they were leased, so a longer search seldom helps. */
#define SEARCH_LENGTH 16
#define LOSSES_PER_REAP 16384
#define GROUPS_PER_THREAD 4
#define SERIAL_MASK 0xffffffU

struct lease {
	uint64_t group_serial;
	uint64_t session;
	struct npuq_shm_chunk *chunk;
	uint64_t word;
};

struct thread_spans {
	struct lease leases[GROUPS_PER_THREAD];
	uint64_t tid_group_serial;
	uint32_t tid;
};

/* Null until the thread first records a span. */
static _Thread_local struct thread_spans *this_thread __attribute__((tls_model("initial-exec")));

static void forget_thread(void *spans)
{
	this_thread = NULL;
}

/* Leaves the new chunk busy. */
static __attribute__((noinline)) bool lease_chunk(struct npuq_group *group, uint64_t session,
						  struct lease *lease)
{
	static atomic_uint last_serial;
	struct npuq_shm *shm = npuq_shm_of(group);
	const struct npuq_shm_member *member = npuq_shm_member(shm, shm->slot);
	uint32_t index = READ_ONCE(shm->header->tracing.next_chunk);

	for (unsigned int tried = 0; tried < SEARCH_LENGTH; tried++) {
		struct npuq_shm_chunk *chunk = &shm->chunks[index++ % shm->chunk_count];
		uint64_t word = (uint64_t)shm->member << NPUQ_LEASE_MEMBER_SHIFT;

		if (READ_ONCE(chunk->lease))
			continue;
		word |= (uint64_t)(++last_serial & SERIAL_MASK) << NPUQ_LEASE_SERIAL_SHIFT;
		if (!npuq_cas(&chunk->lease, 0, word | NPUQ_LEASE_BUSY))
			continue;
		WRITE_ONCE(shm->header->tracing.next_chunk, index % shm->chunk_count);
		/* A forked child has another id, and opens its groups anew. */
		if (this_thread->tid_group_serial != group->serial)
			this_thread->tid = gettid();
		this_thread->tid_group_serial = group->serial;
		chunk->session = session;
		chunk->pid = member->pid;
		chunk->tid = this_thread->tid;
		memcpy(chunk->member_name, member->name, sizeof(chunk->member_name));
		*lease = (struct lease){ group->serial, session, chunk, word };
		return true;
	}
	/* So that a stretch of chunks that stopped members keep does not end all tracing. */
	WRITE_ONCE(shm->header->tracing.next_chunk, index % shm->chunk_count);
	return false;
}

/* The lease of a chunk that is now busy and has @count places free, or null. */
static __always_inline struct lease *reserve(struct npuq_group *group, uint64_t session,
					     uint32_t count)
{
	if (unlikely(!this_thread))
		this_thread = npuq_thread_memory(sizeof(*this_thread), forget_thread);
	if (likely(this_thread)) {
		struct lease *lease = &this_thread->leases[group->serial % GROUPS_PER_THREAD];

		if (likely(lease->group_serial == group->serial && lease->session == session &&
			   (lease->word & NPUQ_LEASE_COUNT_MASK) + count <= NPUQ_CHUNK_SPANS &&
			   npuq_cas(&lease->chunk->lease, lease->word,
				    lease->word | NPUQ_LEASE_BUSY)) ||
		    lease_chunk(group, session, lease))
			return lease;
	}
	npuq_span_count_lost(group);
	return NULL;
}

static struct npuq_shm_span *reserved_place(const struct lease *lease)
{
	return &lease->chunk->spans[lease->word & NPUQ_LEASE_COUNT_MASK];
}

static void commit(struct lease *lease, uint32_t count)
{
	lease->word += count;
	npuq_publish(&lease->chunk->lease, lease->word);
}

void npuq_span_count_lost(struct npuq_group *group)
{
	/* The tracer may be dead, and without the module a busy member hears of no deaths. */
	if (npuq_fetch_add(&npuq_shm_of(group)->header->tracing.lost, 1) % LOSSES_PER_REAP == 0)
		npuq_backend_reap(&group->membership);
}

void npuq_span_write(struct npuq_group *group, uint64_t session, const struct npuq_shm_span *span)
{
	struct lease *lease = reserve(group, session, 1);
	struct npuq_shm_span *place;

	if (unlikely(!lease))
		return;
	place = reserved_place(lease);
	*place = *span;
	commit(lease, 1);
	/* The tracer had these lines last, and the next compare-and-swap would wait for them. */
	prefetchw(place + 4);
}

uint32_t npuq_label_announce(struct npuq_group *group, uint64_t session, struct npuq_label *label,
			     const struct npuq_text parts[NPUQ_LABEL_PARTS])
{
	struct npuq_shm_span record = { .kind = NPUQ_SPAN_LABEL }, *place;
	uint32_t size = 0, count;
	struct lease *lease;
	char *text;

	for (unsigned int part = 0; part < NPUQ_LABEL_PARTS; part++) {
		record.text_lengths[part] =
			npuq_min(parts[part].length, NPUQ_MAX_LABEL_TEXT - size);
		size += record.text_lengths[part];
	}
	count = 1 + DIV_ROUND_UP(size, sizeof(record));
	lease = reserve(group, session, count);
	if (!lease)
		return 0;
	while (!record.label)
		record.label =
			npuq_fetch_add(&npuq_shm_of(group)->header->tracing.last_label, 1) + 1;
	place = reserved_place(lease);
	*place = record;
	text = (char *)(place + 1);
	for (unsigned int part = 0; part < NPUQ_LABEL_PARTS; part++)
		text = mempcpy(text, parts[part].data ?: "", record.text_lengths[part]);
	commit(lease, count);
	WRITE_ONCE(label->session_and_number, session << 32 | record.label);
	return record.label;
}

void npuq_span_end(struct npuq_group *group, struct npuq_timing timing, struct npuq_label *label,
		   const char *queue, const char *url, struct npuq_shm_span *span)
{
	uint64_t session = npuq_session(npuq_shm_of(group));

	if (unlikely(!session))
		return;
#ifdef __x86_64__
	/* Read early, the counter could have a message arrive before it was sent. */
	if (span->kind != NPUQ_SPAN_ENQUEUE)
		__asm__ __volatile__("lfence" : : : "memory");
#endif
	span->end = npuq_ticks(session);
	span->begin = timing.session == session ? timing.begin : span->end;
	span->label = npuq_label_number(label, session);
	if (unlikely(!span->label)) {
		const struct npuq_text parts[] = { text_of(queue), {}, text_of(url) };

		span->label = npuq_label_announce(group, session, label, parts);
	}
	if (likely(span->label))
		npuq_span_write(group, session, span);
}

uint64_t npuq_message_bytes(struct npuq_shm *shm, struct npuq_shm_mbuf *first)
{
	uint64_t bytes = 0;

	for (uint32_t count = 0; first && count < NPUQ_MAX_CHAIN; count++) {
		bytes += first->length;
		first = first->next ? npuq_chain_next(shm, first) : NULL;
	}
	return bytes;
}

void npuq_op_label(const struct npuq_dbg *dbg, uint32_t index,
		   struct npuq_text parts[NPUQ_LABEL_PARTS])
{
	struct npuq_dbg_op *op;

	parts[NPUQ_LABEL_SCOPE] = npuq_dbg_model_name(dbg);
	if (index == NPUQ_OP_WHOLE_MODEL) {
		parts[NPUQ_LABEL_NAME] = parts[NPUQ_LABEL_SCOPE];
		parts[NPUQ_LABEL_TYPE] = NPUQ_TEXT("ModelExecute");
	} else if (index < npuq_dbg_op_count(dbg) && !npuq_dbg_op_read(dbg, index, &op)) {
		parts[NPUQ_LABEL_NAME] = op->name;
		parts[NPUQ_LABEL_TYPE] = op->type;
		npuq_dbg_op_free(op);
	}
}
