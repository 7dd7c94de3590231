// SPDX-License-Identifier: GPL-2.0-only OR MIT
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "common/error.h"
#include "common/index.h"
#include "common/text.h"

#define END_OF_CHAIN UINT32_MAX

struct entry {
	const char *key;
	uint32_t length;
	uint32_t hash;
	uint32_t value;
	uint32_t next;
};

static uint32_t hash_of(struct npuq_text key)
{
	return XXH3_64bits(key.data, key.length);
}

int npuq_index_add(struct npuq_index *index, struct npuq_text key, uint32_t value)
{
	struct entry *entry = npuq_growbuf_append(&index->entries, sizeof(*entry));

	if (!entry)
		return -ENOMEM;
	*entry = (struct entry){ key.data, key.length, hash_of(key), value };
	return 0;
}

/* Linking all at the end compares no keys, and lets the cache misses overlap. */
int npuq_index_seal(struct npuq_index *index)
{
	struct entry *entries = (struct entry *)index->entries.data;
	size_t count = index->entries.size / sizeof(*entries), bucket_count = 1;
	uint32_t *buckets;

	while (bucket_count < count)
		bucket_count *= 2;
	buckets = npuq_growbuf_append(&index->buckets, bucket_count * sizeof(*buckets));
	if (!buckets)
		return -ENOMEM;
	memset(buckets, 0xff, index->buckets.size);
	index->mask = bucket_count - 1;
	while (count--) {
		uint32_t *first = &buckets[entries[count].hash & index->mask];

		entries[count].next = *first;
		*first = count;
	}
	return 0;
}

size_t npuq_index_find(const struct npuq_index *index, struct npuq_text key, uint32_t *values,
		       size_t room)
{
	const struct entry *entries = (const struct entry *)index->entries.data;
	const uint32_t *buckets = (const uint32_t *)index->buckets.data;
	uint32_t hash = hash_of(key);
	size_t found = 0;

	for (uint32_t at = buckets[hash & index->mask]; at != END_OF_CHAIN && found < room;) {
		const struct entry *entry = &entries[at];

		if (entry->hash == hash && (!found || values[found - 1] != entry->value) &&
		    text_equal(key, (struct npuq_text){ entry->key, entry->length }))
			values[found++] = entry->value;
		at = entry->next;
	}
	return found;
}

void npuq_index_free(struct npuq_index *index)
{
	npuq_growbuf_fini(&index->entries);
	npuq_growbuf_fini(&index->buckets);
}
