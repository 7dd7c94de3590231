// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "view.h"

#define MIN_MBUFS 1024
#define DEFAULT_MAX_MBUFS (1U << 20)
/* The live dump settings, and those about to replace them. */
#define SETTINGS_BLOCKS 2
/* Its ring and its annex. */
#define BLOCKS_PER_QUEUE 2
#define MIN_QUEUES 64
#define MIN_SIDE_HEAP (1U << 20)
#define MIN_CHUNKS 128
#define MAX_CHUNKS 4096
#define LARGEST_CLASS (4U << 20)

int npuq_shm_check_group_name(const char *name)
{
	static const char allowed[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";
	size_t length = strnlen(name, NPUQ_GROUP_NAME_SIZE);

	if (length == NPUQ_GROUP_NAME_SIZE)
		return -ENAMETOOLONG;
	return length && name[0] != '.' && strspn(name, allowed) == length ? 0 : -EINVAL;
}

int npuq_shm_check_request(struct npuq_ioc_group_open *request, __u32 page_size,
			   struct npuq_shm_geometry *geometry)
{
	if ((request->flags & ~NPUQ_OPEN_OBSERVER) > NPUQ_OPEN_NEW || request->mode & ~0666U ||
	    (request->mode && (request->mode & 0600) != 0600) || request->size > NPUQ_MAX_SIZE ||
	    request->max_mbufs > NPUQ_MAX_MBUFS)
		return -EINVAL;
	if (strnlen(request->member_name, NPUQ_MEMBER_NAME_SIZE) == NPUQ_MEMBER_NAME_SIZE)
		return -ENAMETOOLONG;
	request->mode = request->mode ?: 0600;
	*geometry = (struct npuq_shm_geometry){
		.magic = NPUQ_LAYOUT_MAGIC,
		.version = NPUQ_LAYOUT_VERSION,
		.size = npuq_align(request->size ?: NPUQ_DEFAULT_SIZE, page_size),
		.max_mbufs = request->max_mbufs,
		.page_size = page_size,
	};
	if (!geometry->max_mbufs)
		geometry->max_mbufs =
			npuq_min(npuq_max(geometry->size >> 12, MIN_MBUFS), DEFAULT_MAX_MBUFS);
	return npuq_shm_check_group_name(request->name);
}

bool npuq_shm_is_geometry(const struct npuq_shm_geometry *geometry, __u32 page_size)
{
	return geometry->magic == NPUQ_LAYOUT_MAGIC && geometry->version == NPUQ_LAYOUT_VERSION &&
	       geometry->page_size == page_size && geometry->size <= NPUQ_MAX_SIZE &&
	       geometry->max_mbufs <= NPUQ_MAX_MBUFS;
}

struct tables {
	__u64 queues, mbufs, places, heads, keepers, leases, blocks, chunks;
};

static __u64 reserve(struct npuq_shm *shm, __u64 size)
{
	__u64 offset = shm->map_size;

	shm->map_size += npuq_align(size, shm->geometry.page_size);
	return offset;
}

static void reserve_heap(struct npuq_shm *shm, enum npuq_heap_id heap, __u64 size)
{
	shm->heaps[heap].offset = reserve(shm, size);
	shm->heaps[heap].size = shm->map_size - shm->heaps[heap].offset;
}

static struct tables lay_out(struct npuq_shm *shm, const struct npuq_shm_geometry *geometry)
{
	struct tables tables;

	*shm = (struct npuq_shm){ .geometry = *geometry };
	shm->mbuf_count = 1 + geometry->max_mbufs + NPUQ_RESERVED_MBUFS;
	shm->queue_count = npuq_min(npuq_max(geometry->size >> 16, MIN_QUEUES), NPUQ_MAX_QUEUES);
	/* One for each possible user, so that blocks never run out first. */
	shm->block_count = NPUQ_HEAPS + SETTINGS_BLOCKS + shm->mbuf_count +
			   shm->queue_count * BLOCKS_PER_QUEUE + NPUQ_MAX_RECORDS * NPUQ_PINS;
	/* About a 64th of the size. They are no blocks, so a late writer spoils nothing. */
	shm->chunk_count = npuq_min(npuq_max(geometry->size >> 18, MIN_CHUNKS), MAX_CHUNKS);
	/* Rounding to a size class must not cost a small group much of its room. */
	shm->max_cached_size = npuq_min(LARGEST_CLASS, geometry->size / 16);

	reserve(shm, sizeof(struct npuq_shm_header));
	tables.queues = reserve(shm, shm->queue_count * sizeof(*shm->queues));
	tables.mbufs = reserve(shm, shm->mbuf_count * sizeof(*shm->mbufs));
	tables.places = reserve(shm, shm->mbuf_count * sizeof(*shm->places));
	tables.heads = reserve(shm, shm->mbuf_count * sizeof(*shm->heads));
	tables.keepers = reserve(shm, shm->mbuf_count * sizeof(*shm->keepers));
	tables.leases = reserve(shm, shm->mbuf_count * sizeof(*shm->leases));
	tables.blocks = reserve(shm, shm->block_count * sizeof(*shm->blocks));
	tables.chunks = reserve(shm, shm->chunk_count * sizeof(*shm->chunks));
	reserve_heap(shm, NPUQ_HEAP_SYSTEM,
		     MIN_SIDE_HEAP + npuq_min(geometry->size / 32, 64 << 20));
	reserve_heap(shm, NPUQ_HEAP_EVIDENCE, npuq_max(geometry->size / 16, MIN_SIDE_HEAP));
	reserve_heap(shm, NPUQ_HEAP_DATA, geometry->size);
	return tables;
}

__u64 npuq_shm_size(const struct npuq_shm_geometry *geometry)
{
	struct npuq_shm shm;

	lay_out(&shm, geometry);
	return shm.map_size;
}

void npuq_shm_map(struct npuq_shm *shm, struct npuq_shm_header *header,
		  const struct npuq_shm_geometry *geometry)
{
	struct tables tables = lay_out(shm, geometry);

	shm->header = header;
	shm->queues = npuq_shm_at(shm, tables.queues, 0);
	shm->mbufs = npuq_shm_at(shm, tables.mbufs, 0);
	shm->places = npuq_shm_at(shm, tables.places, 0);
	shm->heads = npuq_shm_at(shm, tables.heads, 0);
	shm->keepers = npuq_shm_at(shm, tables.keepers, 0);
	shm->leases = npuq_shm_at(shm, tables.leases, 0);
	shm->blocks = npuq_shm_at(shm, tables.blocks, 0);
	shm->chunks = npuq_shm_at(shm, tables.chunks, 0);
}
