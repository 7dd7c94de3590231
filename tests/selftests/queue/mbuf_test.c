// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* Allocating, sharing and misusing mbufs. */
#include <pthread.h>

#include <kselftest_harness.h>

#include "model/dbg_helpers.h"
#include "queue/group_helpers.h"

#define SIZE MIB
#define MAX_MBUFS 1024
#define MAX_CHAIN 128

GROUP_FIXTURE(mbuf, SIZE)

/* Takes mbufs of @size until the group is full, frees them, and returns how many there were. */
static int count_fitting(struct npuq_group *group, size_t size)
{
	struct npuq_mbuf *mbufs[MAX_MBUFS + 1];
	int count = must(npuq_mbuf_alloc_batch(group, size, 0, mbufs, MAX_MBUFS + 1));

	must(npuq_mbuf_free_batch(mbufs, count));
	return count;
}

TEST_F(mbuf, has_any_size_from_0_to_the_groups)
{
	const size_t sizes[] = { 0, 1, 63, 64, 65, 4097, SIZE / 16, SIZE / 16 + 1, SIZE - 1, SIZE };

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		struct npuq_mbuf *mbuf;

		ASSERT_EQ(0, npuq_mbuf_alloc(self->group, sizes[i], 0, &mbuf));
		EXPECT_EQ(sizes[i], npuq_mbuf_size(mbuf));
		EXPECT_EQ(sizes[i], npuq_mbuf_length(mbuf));
		ASSERT_NE(NULL, npuq_mbuf_data(mbuf));
		memset(npuq_mbuf_data(mbuf), 0xff, sizes[i]);
		npuq_mbuf_free(mbuf);
	}
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(mbuf, one_that_can_never_fit_fails_without_waiting)
{
	struct npuq_mbuf *mbuf = NULL;

	EXPECT_EQ(-EMSGSIZE, npuq_mbuf_alloc(self->group, SIZE + 1, NPUQ_FOREVER, &mbuf));
	EXPECT_EQ(-EMSGSIZE, npuq_mbuf_alloc(self->group, (1ULL << 32) + 8, NPUQ_FOREVER, &mbuf));
	EXPECT_EQ(-EMSGSIZE, npuq_mbuf_alloc(self->group, SIZE_MAX, NPUQ_FOREVER, &mbuf));
	EXPECT_EQ(NULL, mbuf);
}

TEST_F(mbuf, a_full_group_fails_or_waits_as_asked)
{
	struct npuq_mbuf *whole = patterned_mbuf(self->group, SIZE, 1), *mbuf = NULL;

	EXPECT_EQ(-EAGAIN, npuq_mbuf_alloc(self->group, 1, 0, &mbuf));
	EXPECT_HAS(npuq_last_error(), "is full");
	EXPECT_EQ(-ETIMEDOUT, npuq_mbuf_alloc(self->group, 1, MS, &mbuf));
	EXPECT_EQ(-EAGAIN, npuq_mbuf_alloc_batch(self->group, 1, 0, &mbuf, 1));
	EXPECT_EQ(NULL, mbuf);
	EXPECT_TRUE(has_pattern(npuq_mbuf_data(whole), SIZE, 1));
}

TEST_F(mbuf, a_short_timeout_does_not_pass_for_a_full_group)
{
	struct npuq_mbuf *whole;

	count_fitting(self->group, KIB);
	EXPECT_EQ(0, npuq_mbuf_alloc(self->group, SIZE, 1, &whole));
}

TEST_F(mbuf, alignment_is_a_power_of_two_up_to_a_page)
{
	size_t page = getpagesize();
	struct npuq_mbuf *mbuf;

	for (size_t align = 1; align <= page; align *= 2) {
		ASSERT_EQ(0, npuq_mbuf_alloc_aligned(self->group, 65, align, 0, &mbuf));
		EXPECT_EQ(0, (uintptr_t)npuq_mbuf_data(mbuf) % (align < 64 ? 64 : align));
	}
	EXPECT_EQ(-EINVAL, npuq_mbuf_alloc_aligned(self->group, 1, 96, 0, &mbuf));
	EXPECT_EQ(-EINVAL, npuq_mbuf_alloc_aligned(self->group, 1, 2 * page, 0, &mbuf));
}

TEST_F(mbuf, space_freed_at_one_size_serves_any_other)
{
	const size_t sizes[] = { KIB, SIZE, 4 * KIB, SIZE / 2, 64 * KIB, 2 * KIB, SIZE / 4, KIB };

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		EXPECT_EQ(SIZE / sizes[i], count_fitting(self->group, sizes[i]));
		EXPECT_EQ(MAX_MBUFS, count_fitting(self->group, i));
	}
}

struct live {
	struct npuq_mbuf *mbuf;
	char *data;
	size_t size;
	uint64_t pattern;
};

static size_t random_size(uint64_t *seed)
{
	return next_random(seed) % ((SIZE >> next_random(seed) % 21) + 1);
}

TEST_F_TIMEOUT(mbuf, random_allocations_never_overlap, 120)
{
	struct live live[96] = {};
	uint64_t seed = 1;
	int refused = 0;

	for (int step = 0; step < 6000; step++) {
		struct live *it = &live[next_random(&seed) % ARRAY_SIZE(live)];
		size_t align = (size_t)1 << next_random(&seed) % 13;
		int ret;

		if (it->mbuf) {
			ASSERT_TRUE(has_pattern(it->data, it->size, it->pattern));
			ASSERT_EQ(0, npuq_mbuf_free_batch(&it->mbuf, 1));
			it->mbuf = NULL;
			continue;
		}
		*it = (struct live){ .size = random_size(&seed), .pattern = step };
		ret = npuq_mbuf_alloc_aligned(self->group, it->size, align, 0, &it->mbuf);
		if (ret) {
			ASSERT_EQ(-EAGAIN, ret);
			refused++;
			continue;
		}
		it->data = npuq_mbuf_data(it->mbuf);
		ASSERT_EQ(0, (uintptr_t)it->data % align);
		for (struct live *other = live; other < live + ARRAY_SIZE(live); other++)
			ASSERT_TRUE(other == it || !other->mbuf ||
				    other->data + other->size <= it->data ||
				    it->data + it->size <= other->data);
		fill_pattern(it->data, it->size, it->pattern);
	}
	EXPECT_LT(0, refused);
	for (size_t i = 0; i < ARRAY_SIZE(live); i++)
		npuq_mbuf_free(live[i].mbuf);
	EXPECT_TRUE(is_empty(self->group));
}

static void *fill_cache(void *group)
{
	count_fitting(group, KIB);
	return NULL;
}

TEST_F(mbuf, what_an_ended_thread_cached_is_taken_back)
{
	pthread_t thread;

	ASSERT_EQ(0, pthread_create(&thread, NULL, fill_cache, self->group));
	pthread_join(thread, NULL);
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(mbuf, what_an_idle_or_stopped_process_cached_is_taken_back)
{
	struct child child = fork_child();

	if (!child.pid)
		for (struct npuq_group *group = join_group();; hear(child))
			tell(child, count_fitting(group, KIB));
	for (int stopped = 0; stopped < 2; stopped++) {
		EXPECT_EQ(SIZE / KIB, hear(child));
		if (stopped)
			stop_child(child);
		EXPECT_TRUE(is_empty(self->group));
		tell(child, 0);
	}
	resume_child(child);
	EXPECT_EQ(SIZE / KIB, hear(child));
}

TEST_F(mbuf, the_length_stays_within_the_size)
{
	struct npuq_mbuf *mbuf = new_mbuf(self->group, 100);

	EXPECT_EQ(0, npuq_mbuf_set_length(mbuf, 0));
	EXPECT_EQ(0, npuq_mbuf_set_length(mbuf, 100));
	EXPECT_EQ(0, npuq_mbuf_set_length(mbuf, 40));
	EXPECT_EQ(-EMSGSIZE, npuq_mbuf_set_length(mbuf, 101));
	EXPECT_EQ(-EMSGSIZE, npuq_mbuf_set_length(mbuf, (1ULL << 32) + 1));
	EXPECT_EQ(40, npuq_mbuf_length(mbuf));
	EXPECT_EQ(100, npuq_mbuf_size(mbuf));
}

/* Whether every call that takes an mbuf refuses @mbuf with @error. */
static bool is_refused(struct npuq_group *group, struct npuq_mbuf *mbuf, int error)
{
	struct npuq_mbuf *good = new_mbuf(group, 5000), *out;
	struct npuq_flow flow;
	void *buffer;
	size_t size;
	const int results[] = {
		npuq_mbuf_set_length(mbuf, 0),
		npuq_mbuf_ref(mbuf, &out),
		npuq_mbuf_append(mbuf, good),
		npuq_mbuf_append(good, mbuf),
		npuq_mbuf_chain_get(mbuf, 0, &out),
		npuq_mbuf_unwrap(mbuf, &buffer, &size),
		npuq_flow_get(mbuf, &flow),
		npuq_flow_copy(good, mbuf),
		npuq_flow_set_transaction_id(mbuf, 1),
		npuq_enqueue(open_queue(group, "refusing"), mbuf, 0),
		mbuf ? npuq_mbuf_free_batch(&mbuf, 1) : error,
	};

	npuq_mbuf_free(good);
	for (size_t i = 0; i < ARRAY_SIZE(results); i++) {
		if (results[i] != error) {
			fprintf(stderr, "# call %zu gave %d\n", i, results[i]);
			return false;
		}
	}
	return !npuq_mbuf_data(mbuf) && !npuq_mbuf_size(mbuf) && !npuq_mbuf_length(mbuf) &&
	       !npuq_mbuf_head(mbuf) && !npuq_mbuf_chain_count(mbuf);
}

TEST_F(mbuf, null_and_made_up_handles_are_refused)
{
	npuq_mbuf_free(NULL);
	EXPECT_TRUE(is_refused(self->group, NULL, -EBADF));
	EXPECT_TRUE(is_refused(self->group, (struct npuq_mbuf *)self, -EBADF));
	EXPECT_TRUE(is_refused(self->group, npuq_mbuf_from_handle(self->group, 0), -EBADF));
	EXPECT_TRUE(is_refused(self->group, npuq_mbuf_from_handle(self->group, 0xffffff), -EBADF));
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(mbuf, a_double_free_is_refused_and_logged)
{
	struct npuq_mbuf *mbuf = new_mbuf(self->group, 8);

	catch_warnings();
	npuq_mbuf_free(mbuf);
	EXPECT_STREQ("", last_warning());
	npuq_mbuf_free(mbuf);
	EXPECT_HAS(last_warning(), "freed already");
	EXPECT_TRUE(is_refused(self->group, mbuf, -EALREADY));
	EXPECT_EQ(MAX_MBUFS, count_fitting(self->group, 8));
}

TEST_F(mbuf, a_handle_is_stale_once_its_mbuf_is_reused)
{
	struct npuq_mbuf *old = new_mbuf(self->group, 8), *all[MAX_MBUFS - 1];

	npuq_mbuf_free(old);
	ASSERT_EQ(MAX_MBUFS - 1, npuq_mbuf_alloc_batch(self->group, 8, 0, all, MAX_MBUFS - 1));
	EXPECT_TRUE(is_refused(self->group, old, -ESTALE));
	EXPECT_EQ(0, npuq_mbuf_free_batch(all, MAX_MBUFS - 1));
}

TEST_F(mbuf, a_handle_is_stale_once_enqueued)
{
	struct npuq_queue *queue = open_queue(self->group, "q");
	struct npuq_mbuf *sent = numbered_mbuf(self->group, 3), *received;

	ASSERT_EQ(0, npuq_enqueue(queue, sent, 0));
	EXPECT_TRUE(is_refused(self->group, sent, -ESTALE));
	ASSERT_EQ(0, npuq_dequeue(queue, 0, &received));
	EXPECT_TRUE(is_refused(self->group, sent, -ESTALE));
	EXPECT_EQ(3, number_in(received));
}

TEST_F(mbuf, another_members_or_groups_is_foreign)
{
	struct npuq_mbuf *members = numbered_mbuf(join_group(), 1);
	struct npuq_mbuf *groups = numbered_mbuf(create_group(SIZE), 2);
	struct npuq_queue *queue = open_queue(self->group, "q");

	EXPECT_EQ(-EXDEV, npuq_enqueue(queue, members, 0));
	EXPECT_EQ(-EXDEV, npuq_enqueue(queue, groups, 0));
	EXPECT_EQ(-EXDEV, npuq_mbuf_append(members, groups));
	EXPECT_TRUE(is_refused(self->group,
			       npuq_mbuf_from_handle(self->group, npuq_mbuf_handle(members)),
			       -EXDEV));
	EXPECT_EQ(1, number_in(members));
	EXPECT_EQ(2, number_in(groups));
}

TEST_F(mbuf, a_batch_frees_all_that_it_can)
{
	struct npuq_mbuf *mbufs[4];

	ASSERT_EQ(3,
		  npuq_mbuf_alloc_batch(self->group, SIZE / 3 - 4 * KIB, NPUQ_FOREVER, mbufs, 4));
	mbufs[3] = mbufs[1];
	mbufs[1] = mbufs[0];
	EXPECT_EQ(-EALREADY, npuq_mbuf_free_batch(mbufs, 4));
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(mbuf, a_reference_copy_shares_data_but_not_head_or_length)
{
	struct npuq_mbuf *mbuf = patterned_mbuf(self->group, 100, 1), *copy;

	npuq_mbuf_head(mbuf)->step_id = 4;
	ASSERT_EQ(0, npuq_mbuf_set_length(mbuf, 90));
	ASSERT_EQ(0, npuq_mbuf_ref(mbuf, &copy));
	EXPECT_EQ(npuq_mbuf_data(mbuf), npuq_mbuf_data(copy));
	npuq_mbuf_head(mbuf)->step_id = 5;
	ASSERT_EQ(0, npuq_mbuf_set_length(mbuf, 10));
	EXPECT_EQ(4, npuq_mbuf_head(copy)->step_id);
	EXPECT_EQ(90, npuq_mbuf_length(copy));

	npuq_mbuf_free(mbuf);
	for (int i = 1; i < MAX_MBUFS; i++)
		patterned_mbuf(self->group, 100, 2);
	EXPECT_TRUE(has_pattern(npuq_mbuf_data(copy), 100, 1));
	EXPECT_EQ(-ENOBUFS, npuq_mbuf_ref(copy, &mbuf));
}

TEST_F(mbuf, data_goes_with_its_last_reference)
{
	struct npuq_mbuf *mbuf = new_mbuf(self->group, SIZE), *copy;

	ASSERT_EQ(0, npuq_mbuf_ref(mbuf, &copy));
	npuq_mbuf_free(mbuf);
	EXPECT_EQ(-EAGAIN, npuq_mbuf_alloc(self->group, 1, 0, &mbuf));
	npuq_mbuf_free(copy);
	EXPECT_TRUE(is_empty(self->group));
}

static struct npuq_mbuf *new_chain(struct npuq_group *group, uint64_t from, uint64_t count)
{
	struct npuq_mbuf *first = numbered_mbuf(group, from);

	for (uint64_t i = 1; i < count; i++)
		must(npuq_mbuf_append(first, numbered_mbuf(group, from + i)));
	return first;
}

TEST_F(mbuf, a_chain_is_one_message)
{
	struct npuq_mbuf *chain = new_chain(self->group, 0, 100), *copy, *part;
	struct npuq_group *receiver = join_group();

	ASSERT_EQ(0, npuq_mbuf_append(chain, new_chain(self->group, 100, MAX_CHAIN - 100)));
	ASSERT_EQ(0, npuq_mbuf_ref(chain, &copy));
	npuq_mbuf_free(chain);
	ASSERT_EQ(0, npuq_enqueue(open_queue(self->group, "q", .depth = 1), copy, 0));
	close_group(self->group);
	ASSERT_EQ(0, npuq_dequeue(open_queue(receiver, "q"), 0, &chain));
	ASSERT_EQ(MAX_CHAIN, npuq_mbuf_chain_count(chain));
	for (unsigned int i = 0; i < MAX_CHAIN; i++) {
		ASSERT_EQ(0, npuq_mbuf_chain_get(chain, i, &part));
		EXPECT_EQ(i, number_in(part));
	}
	EXPECT_EQ(-ERANGE, npuq_mbuf_chain_get(chain, MAX_CHAIN, &part));
	npuq_mbuf_free(chain);
	EXPECT_EQ(NULL, npuq_mbuf_data(part));
	EXPECT_TRUE(is_empty(receiver));
}

TEST_F(mbuf, a_chain_has_a_limit_and_no_loops)
{
	struct npuq_mbuf *chain = new_chain(self->group, 0, MAX_CHAIN - 1);
	struct npuq_mbuf *pair = new_chain(self->group, 0, 2), *inner;

	EXPECT_EQ(-E2BIG, npuq_mbuf_append(chain, pair));
	EXPECT_EQ(-EINVAL, npuq_mbuf_append(pair, pair));
	ASSERT_EQ(0, npuq_mbuf_chain_get(pair, 1, &inner));
	EXPECT_EQ(-EPERM, npuq_mbuf_append(inner, pair));
	EXPECT_EQ(-EPERM, npuq_mbuf_append(pair, inner));
	EXPECT_EQ(-EPERM, npuq_mbuf_free_batch(&inner, 1));
	EXPECT_EQ(-EPERM, npuq_enqueue(open_queue(self->group, "q"), inner, 0));
	EXPECT_EQ(MAX_CHAIN - 1, npuq_mbuf_chain_count(chain));
	EXPECT_EQ(2, npuq_mbuf_chain_count(pair));
}

TEST_F(mbuf, a_buffer_is_wrapped_and_unwrapped_without_a_copy)
{
	struct npuq_mbuf *mbuf;
	void *buffer, *again;
	size_t size;

	ASSERT_EQ(0, npuq_buffer_alloc(self->group, 100, 0, &buffer));
	EXPECT_EQ(-EMSGSIZE, npuq_mbuf_wrap(self->group, buffer, 101, &mbuf));
	ASSERT_EQ(0, npuq_mbuf_wrap(self->group, buffer, 60, &mbuf));
	EXPECT_EQ(buffer, npuq_mbuf_data(mbuf));
	EXPECT_EQ(60, npuq_mbuf_length(mbuf));
	EXPECT_EQ(-EFAULT, npuq_buffer_free(self->group, buffer));
	ASSERT_EQ(0, npuq_mbuf_unwrap(mbuf, &again, &size));
	EXPECT_EQ(buffer, again);
	EXPECT_EQ(100, size);
	EXPECT_TRUE(is_refused(self->group, mbuf, -ESTALE));
	EXPECT_EQ(0, npuq_buffer_free(self->group, buffer));
	EXPECT_EQ(-EFAULT, npuq_buffer_free(self->group, buffer));
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(mbuf, only_this_members_buffers_can_be_wrapped)
{
	struct npuq_group *second = join_group();
	struct npuq_mbuf *mbuf;
	void *buffer;

	ASSERT_EQ(0, npuq_buffer_alloc(second, 100, 0, &buffer));
	EXPECT_EQ(-EFAULT, npuq_mbuf_wrap(self->group, buffer, 1, &mbuf));
	EXPECT_EQ(-EFAULT, npuq_mbuf_wrap(second, (char *)buffer + 64, 1, &mbuf));
	EXPECT_EQ(-EFAULT, npuq_mbuf_wrap(second, &mbuf, 1, &mbuf));
	close_group(second);
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(mbuf, shared_or_chained_data_cannot_be_unwrapped)
{
	struct npuq_mbuf *mbuf = new_mbuf(self->group, 8), *copy;
	void *buffer;
	size_t size;

	EXPECT_EQ(-EBUSY, npuq_mbuf_unwrap(new_chain(self->group, 0, 2), &buffer, &size));
	ASSERT_EQ(0, npuq_mbuf_ref(mbuf, &copy));
	EXPECT_EQ(-EBUSY, npuq_mbuf_unwrap(mbuf, &buffer, &size));
	npuq_mbuf_free(copy);
	EXPECT_EQ(0, npuq_mbuf_unwrap(mbuf, &buffer, &size));
}

TEST_HARNESS_MAIN
