// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Ids to operators, by open addressing. A slot's ids never change once it is in use, and a table
 * that was outgrown stays until the end, so a reader needs no lock and no retry.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "common/error.h"
#include "model/binding.h"
#include "model/dbg.h"

/* No file holds this many operators. NPUQ_NO_OP marks ids that were bound and then forgotten. */
#define UNUSED_SLOT (NPUQ_NO_OP - 1)
#define FIRST_BITS 4
#define GOLDEN_RATIO 0x9e3779b97f4a7c15

struct slot {
	uint32_t stream;
	uint32_t task;
	_Atomic uint32_t op;
};

struct table {
	struct table *outgrown;
	unsigned int shift;
	size_t mask;
	size_t used;
	struct slot slots[];
};

struct npuq_binding {
	struct table *_Atomic table;
	const struct npuq_dbg *dbg;
	pthread_mutex_t write_lock;
};

/* The slot that holds these ids, or else the unused one where they belong, and its operator. */
static inline struct slot *probe(struct table *table, uint32_t stream, uint32_t task, uint32_t *op)
{
	size_t at = ((uint64_t)stream << 32 | task) * GOLDEN_RATIO >> table->shift;

	for (;; at = (at + 1) & table->mask) {
		struct slot *slot = &table->slots[at];

		*op = atomic_load_explicit(&slot->op, memory_order_acquire);
		if (*op == UNUSED_SLOT || (slot->task == task && slot->stream == stream))
			return slot;
	}
}

static void store(struct table *table, uint32_t stream, uint32_t task, uint32_t op)
{
	uint32_t before;
	struct slot *slot = probe(table, stream, task, &before);

	if (before == UNUSED_SLOT) {
		if (op == NPUQ_NO_OP)
			return;
		slot->stream = stream;
		slot->task = task;
		table->used++;
	}
	atomic_store_explicit(&slot->op, op, memory_order_release);
}

/* Keeps the table at most half full after @more bindings. The caller holds the write lock. */
static int reserve(struct npuq_binding *binding, size_t more)
{
	struct table *old = binding->table, *table;
	size_t needed = 2 * ((old ? old->used : 0) + more);
	unsigned int bits = FIRST_BITS;

	if (old && needed <= old->mask + 1)
		return 0;
	while ((size_t)1 << bits < needed)
		bits++;
	table = malloc(sizeof(*table) + (sizeof(struct slot) << bits));
	if (!table)
		return npuq_fail_nomem();
	*table = (struct table){ old, 64 - bits, ((size_t)1 << bits) - 1 };
	for (size_t i = 0; i <= table->mask; i++)
		atomic_init(&table->slots[i].op, UNUSED_SLOT);
	for (size_t i = 0; old && i <= old->mask; i++)
		if (old->slots[i].op != UNUSED_SLOT)
			store(table, old->slots[i].stream, old->slots[i].task, old->slots[i].op);
	binding->table = table;
	return 0;
}

int npuq_binding_create(const struct npuq_dbg *dbg, struct npuq_binding **out)
{
	struct npuq_binding *binding = calloc(1, sizeof(*binding));

	if (!binding || reserve(binding, 0)) {
		free(binding);
		return npuq_fail_nomem();
	}
	binding->dbg = dbg;
	pthread_mutex_init(&binding->write_lock, NULL);
	*out = binding;
	return 0;
}

void npuq_binding_destroy(struct npuq_binding *binding)
{
	if (!binding)
		return;
	for (struct table *table = binding->table, *older; table; table = older) {
		older = table->outgrown;
		free(table);
	}
	pthread_mutex_destroy(&binding->write_lock);
	free(binding);
}

int npuq_binding_bind(struct npuq_binding *binding, uint32_t stream, uint32_t task, uint32_t op)
{
	uint32_t count = npuq_dbg_op_count(binding->dbg);
	int ret;

	if (op >= count && op != NPUQ_NO_OP)
		return npuq_fail(-ENOENT, "cannot bind operator %u: the model has %u", op, count);
	pthread_mutex_lock(&binding->write_lock);
	ret = reserve(binding, op != NPUQ_NO_OP);
	if (!ret)
		store(binding->table, stream, task, op);
	pthread_mutex_unlock(&binding->write_lock);
	return ret;
}

int npuq_binding_bind_file_ids(struct npuq_binding *binding)
{
	uint32_t count = npuq_dbg_op_count(binding->dbg);
	int ret;

	for (uint32_t op = 0; op < count; op++) {
		struct dbg_ids ids = npuq_dbg_op_ids(binding->dbg, op);
		uint32_t first = npuq_dbg_find_task(binding->dbg, ids.stream, ids.task);

		if (first != op)
			return npuq_fail(-ENOTUNIQ,
					 "operators %u and %u are both task %u of stream %u", first,
					 op, ids.task, ids.stream);
	}
	pthread_mutex_lock(&binding->write_lock);
	ret = reserve(binding, count);
	for (uint32_t op = 0; !ret && op < count; op++) {
		struct dbg_ids ids = npuq_dbg_op_ids(binding->dbg, op);

		store(binding->table, ids.stream, ids.task, op);
	}
	pthread_mutex_unlock(&binding->write_lock);
	return ret;
}

uint32_t npuq_binding_lookup(const struct npuq_binding *binding, uint32_t stream, uint32_t task)
{
	uint32_t op;

	probe(atomic_load_explicit(&binding->table, memory_order_acquire), stream, task, &op);
	return op == UNUSED_SLOT ? NPUQ_NO_OP : op;
}

size_t npuq_binding_list(const struct npuq_binding *binding, struct npuq_bound_ids *out,
			 size_t room)
{
	const struct table *table = binding->table;
	size_t count = 0;

	for (const struct slot *slot = table->slots; slot <= &table->slots[table->mask]; slot++) {
		uint32_t op = slot->op;

		if (op != UNUSED_SLOT && op != NPUQ_NO_OP && count++ < room)
			out[count - 1] = (struct npuq_bound_ids){ slot->stream, slot->task, op };
	}
	return count;
}
