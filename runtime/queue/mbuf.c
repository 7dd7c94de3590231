// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <inttypes.h>

#include "common/error.h"
#include "core/call.h"
#include "core/chain.h"
#include "queue/cache.h"
#include "queue/mbuf.h"

/* While spinning, only every so many attempts disturb the other threads' caches. */
#define QUICK_ATTEMPTS 8
#define BACK_OFF_NS 1000

int npuq_mbuf_look_up(struct npuq_group *group, struct npuq_mbuf *handle, enum npuq_access access,
		      struct npuq_found *found)
{
	struct npuq_group *its = npuq_group_of(handle);
	int ret = -EBADF;

	if (its && group && its != group)
		ret = -EXDEV;
	else if (its)
		ret = npuq_shm_resolve(npuq_shm_of(its), npuq_handle_of(handle), access,
				       &found->mbuf);
	switch (ret) {
	case 0:
		found->group = its;
		found->shm = npuq_shm_of(its);
		return 0;
	case -EALREADY:
		return npuq_fail(ret, "the mbuf has been freed already");
	case -ESTALE:
		return npuq_fail(ret, "the mbuf is stale: it was enqueued, or freed and reused");
	case -EXDEV:
		return npuq_fail(ret, "the mbuf belongs to another group or member");
	case -EPERM:
		return npuq_fail(ret,
				 "the mbuf is only borrowed, from a chain or a queue, or on lease");
	default:
		return npuq_fail(-EBADF, "not an mbuf of any group that this process has open");
	}
}

static int alloc_failed(struct npuq_group *group, int error, size_t size, size_t align)
{
	const struct npuq_shm_geometry *geometry = &npuq_shm_of(group)->geometry;

	switch (error) {
	case -EINVAL:
		return npuq_fail(error, "the alignment %zu is not a power of two up to %u", align,
				 geometry->page_size);
	case -EMSGSIZE:
		return npuq_fail(error, "%zu bytes can never fit in group '%s', whose size is %llu",
				 size, group->name, geometry->size);
	case -ENOLCK:
		return npuq_group_fail(group, error, "allocate");
	default:
		return npuq_group_fail_full(group, error);
	}
}

int npuq_mbuf_alloc_aligned(struct npuq_group *group, size_t size, size_t align, int64_t timeout_ns,
			    struct npuq_mbuf **out)
{
	struct npuq_wait wait = { group, &group->watches.memory, timeout_ns, BACK_OFF_NS };
	struct npuq_shm_mbuf *mbuf;
	struct npuq_cache *cache;
	int ret = npuq_group_check(group);

	if (ret)
		return ret;
	cache = npuq_cache_of(group);
	for (unsigned int attempt = 1;; attempt++) {
		bool quick =
			timeout_ns && wait.phase <= NPUQ_WAIT_SPINNING && attempt % QUICK_ATTEMPTS;

		ret = npuq_shm_alloc(npuq_shm_of(group), cache, size, align,
				     quick ? NPUQ_QUICK : NPUQ_THOROUGH, &mbuf);
		if (!ret)
			break;
		if (ret == -ENOBUFS)
			ret = npuq_wait(&wait);
		else if (ret == -ENOLCK)
			ret = npuq_wait_for_lock(&wait);
		/* A short timeout must not pass for a full group. */
		if (ret == -ETIMEDOUT && quick)
			wait.phase = NPUQ_WAIT_WOKEN;
		else if (ret)
			return alloc_failed(group, npuq_wait_end(&wait, ret), size, align);
	}
	*out = npuq_mbuf_for(group, mbuf);
	return npuq_wait_end(&wait, 0);
}

int npuq_mbuf_alloc(struct npuq_group *group, size_t size, int64_t timeout_ns,
		    struct npuq_mbuf **out)
{
	struct npuq_shm *shm = npuq_shm_of(group);

	if (likely(npuq_cache_is_current(group) && size <= shm->max_cached_size)) {
		uint32_t size_class = npuq_size_class(size);
		struct npuq_cache_bin *bin = &npuq_current_cache.cache->bins[size_class];
		uint64_t count = npuq_bin_count(bin), key = group->key, handle = 0;

		/* At these two counts the slow way refills the bin. */
		if (likely(count && count != NPUQ_ALLOC_LOOKAHEAD))
			handle = npuq_cache_take(shm, bin, size_class, size);
		if (likely(handle)) {
			*out = npuq_mbuf_pointer(key, handle);
			return 0;
		}
	}
	return npuq_mbuf_alloc_aligned(group, size, 0, timeout_ns, out);
}

int npuq_mbuf_alloc_batch(struct npuq_group *group, size_t size, int64_t timeout_ns,
			  struct npuq_mbuf **out, unsigned int count)
{
	for (unsigned int done = 0; done < count; done++) {
		int ret = npuq_mbuf_alloc(group, size, done ? 0 : timeout_ns, &out[done]);

		if (ret)
			return done ? (int)done : ret;
	}
	return count;
}

static __attribute__((noinline)) int free_slowly(struct npuq_mbuf *handle)
{
	struct npuq_found found;
	int ret;

	if (!handle)
		return 0;
	ret = npuq_mbuf_look_up(NULL, handle, NPUQ_OWN, &found);
	if (ret)
		npuq_log(NPUQ_LOG_WARNING, "nothing was freed: %s", npuq_last_error());
	else
		npuq_shm_free(found.shm, npuq_cache_of(found.group), found.mbuf);
	return ret;
}

static __always_inline int free_one(struct npuq_mbuf *handle)
{
	struct npuq_group *group = npuq_group_of(handle);
	struct npuq_shm_mbuf *mbuf = group ? npuq_mbuf_owned(group, handle) : NULL;

	if (unlikely(!mbuf || !npuq_cache_is_current(group)))
		return free_slowly(handle);
	npuq_shm_free(npuq_shm_of(group), npuq_current_cache.cache, mbuf);
	return 0;
}

void npuq_mbuf_free(struct npuq_mbuf *mbuf)
{
	free_one(mbuf);
}

int npuq_mbuf_free_batch(struct npuq_mbuf *const *mbufs, unsigned int count)
{
	int ret = 0;

	for (unsigned int i = 0; i < count; i++) {
		int error = free_one(mbufs[i]);

		if (error)
			ret = error;
	}
	return ret;
}

static __attribute__((noinline)) void *borrowed_data(struct npuq_mbuf *handle)
{
	struct npuq_found found;

	return npuq_mbuf_look_up(NULL, handle, NPUQ_BORROW, &found) ?
		       NULL :
		       npuq_data_of(found.shm, found.mbuf);
}

void *npuq_mbuf_data(struct npuq_mbuf *mbuf)
{
	struct npuq_group *group = npuq_group_of(mbuf);
	struct npuq_shm_mbuf *owned = group ? npuq_mbuf_owned(group, mbuf) : NULL;

	return likely(owned) ? npuq_data_of(npuq_shm_of(group), owned) : borrowed_data(mbuf);
}

size_t npuq_mbuf_size(struct npuq_mbuf *mbuf)
{
	struct npuq_found found;

	return npuq_mbuf_find(NULL, mbuf, NPUQ_BORROW, &found) ? 0 : found.mbuf->size;
}

size_t npuq_mbuf_length(struct npuq_mbuf *mbuf)
{
	struct npuq_found found;

	return npuq_mbuf_find(NULL, mbuf, NPUQ_BORROW, &found) ? 0 : found.mbuf->length;
}

int npuq_mbuf_set_length(struct npuq_mbuf *mbuf, size_t length)
{
	struct npuq_found found;
	int ret = npuq_mbuf_find(NULL, mbuf, NPUQ_WRITE, &found);

	if (ret)
		return ret;
	if (length > found.mbuf->size)
		return npuq_fail(-EMSGSIZE, "the length %zu is above the mbuf's size, %llu", length,
				 found.mbuf->size);
	WRITE_ONCE(found.mbuf->length, length);
	return 0;
}

int npuq_mbuf_ref(struct npuq_mbuf *mbuf, struct npuq_mbuf **out)
{
	struct npuq_shm_mbuf *copy;
	struct npuq_found found;
	int ret = npuq_mbuf_find(NULL, mbuf, NPUQ_BORROW, &found);

	if (ret)
		return ret;
	ret = npuq_patiently(found.shm, npuq_chain_copy(found.shm, found.mbuf,
							npuq_shm_state(found.mbuf), &copy));
	if (ret)
		return npuq_group_fail(found.group, ret, "make a reference copy");
	/* A leased call is its worker's to answer, and not that of a stage which is sent a copy. */
	if (npuq_state_kind(npuq_shm_state(found.mbuf)) == NPUQ_LEASED &&
	    npuq_is_call(found.shm, copy))
		npuq_head_forget_call(npuq_shm_head(found.shm, copy));
	*out = npuq_mbuf_for(found.group, copy);
	return 0;
}

int npuq_mbuf_append(struct npuq_mbuf *first, struct npuq_mbuf *tail)
{
	struct npuq_found chain, added;
	int ret = npuq_mbuf_find(NULL, first, NPUQ_OWN, &chain);

	if (!ret)
		ret = npuq_mbuf_find(chain.group, tail, NPUQ_OWN, &added);
	if (ret)
		return ret;
	ret = npuq_chain_append(chain.shm, chain.mbuf, added.mbuf);
	if (ret == -E2BIG)
		return npuq_fail(ret, "a chain has at most %d mbufs", NPUQ_MAX_CHAIN);
	return ret ? npuq_fail(ret, "a chain cannot be appended to itself") : 0;
}

unsigned int npuq_mbuf_chain_count(struct npuq_mbuf *first)
{
	struct npuq_found found;

	return npuq_mbuf_find(NULL, first, NPUQ_BORROW, &found) ?
		       0 :
		       npuq_chain_count(found.shm, found.mbuf);
}

int npuq_mbuf_chain_get(struct npuq_mbuf *first, unsigned int index, struct npuq_mbuf **out)
{
	struct npuq_found found;
	int ret = npuq_mbuf_find(NULL, first, NPUQ_BORROW, &found);

	if (ret)
		return ret;
	for (unsigned int at = 0; at < index; at++) {
		found.mbuf = npuq_chain_next(found.shm, found.mbuf);
		if (!found.mbuf)
			return npuq_fail(-ERANGE, "a chain of %u has no mbuf %u", at + 1, index);
	}
	*out = npuq_mbuf_for(found.group, found.mbuf);
	return 0;
}

uint64_t npuq_mbuf_handle(struct npuq_mbuf *mbuf)
{
	return npuq_handle_of(mbuf);
}

struct npuq_mbuf *npuq_mbuf_from_handle(struct npuq_group *group, uint64_t handle)
{
	if (handle >> NPUQ_KEY_SHIFT)
		return NULL;
	return npuq_mbuf_pointer(group->key, handle);
}
