// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <pthread.h>
#include <unistd.h>

#include "common/parallel.h"
#include "core/port.h"
#include "dumper/backlog.h"
#include "dumper/counters.h"
#include "dumper/job_write.h"

/* Creating a file is mostly processor time, and a whole-or-nothing name adds to it. */
#define WRITERS 2
#define BATCH_BYTES (1 << 20)
/* Waking a thread costs the caller microseconds, so while dumps keep coming a writer polls. */
#define NAP_NS 1000000
#define NAPS 100
#define SAVE_EVERY_NS 1000000000
#define NO_TICKET UINT64_MAX

struct writer {
	/* The first ticket of the batch in hand. */
	uint64_t ticket;
	bool has_ring;
	struct io_uring ring;
};

struct backlog {
	pthread_mutex_t lock;
	/* For the writers; for those who need room or a flush. */
	pthread_cond_t work, progress;
	struct npuq_pool pool;
	STAILQ_HEAD(, npuq_job) queue;
	uint64_t next_ticket, next_save_ns;
	/* Jobs that are submitted and not yet written. */
	size_t unwritten;
	unsigned int writer_count, sleepers;
	bool napping;
	struct writer writers[WRITERS];
};

#define EMPTY_BACKLOG                                                                          \
	{                                                                                      \
		PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, PTHREAD_COND_INITIALIZER, \
			.queue = STAILQ_HEAD_INITIALIZER(backlog.queue),                       \
	}

static struct backlog backlog = EMPTY_BACKLOG;

static void lock(void)
{
	pthread_mutex_lock(&backlog.lock);
}

static void unlock(void)
{
	pthread_mutex_unlock(&backlog.lock);
}

/* The threads, the pool and the dumps in it stay with the parent. */
static void start_anew(void)
{
	for (unsigned int i = 0; i < backlog.writer_count; i++)
		if (backlog.writers[i].has_ring)
			io_uring_queue_exit(&backlog.writers[i].ring);
	unlock();
	backlog = (struct backlog)EMPTY_BACKLOG;
}

static __attribute__((constructor(201))) void watch_forks(void)
{
	pthread_atfork(lock, unlock, start_anew);
}

static void wait_until(uint64_t ns)
{
	const struct timespec until = npuq_deadline_timespec(ns);

	pthread_cond_clockwait(&backlog.work, &backlog.lock, CLOCK_MONOTONIC, &until);
}

static size_t take_batch(struct npuq_job *batch[NPUQ_JOB_BATCH])
{
	size_t count = 0, bytes = 0;

	while (count < NPUQ_JOB_BATCH && bytes < BATCH_BYTES && !STAILQ_EMPTY(&backlog.queue)) {
		batch[count] = STAILQ_FIRST(&backlog.queue);
		STAILQ_REMOVE_HEAD(&backlog.queue, in_queue);
		bytes += batch[count++]->block.size;
	}
	return count;
}

/* Without the lock. Leaves null in place of each job that was not in the pool. */
static void release_jobs(struct npuq_job **jobs, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		npuq_config_put(jobs[i]->config);
		if (jobs[i]->block.outside) {
			npuq_block_unmap(&jobs[i]->block);
			jobs[i] = NULL;
		}
	}
}

/* Under the lock, after release_jobs(). */
static void return_to_pool(struct npuq_job **jobs, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (jobs[i])
			npuq_pool_give(&backlog.pool, &jobs[i]->block);
	pthread_cond_broadcast(&backlog.progress);
}

/* These three are called with the lock, and drop it meanwhile. */
static void write_batch(struct writer *writer)
{
	struct npuq_job *batch[NPUQ_JOB_BATCH];
	size_t count = take_batch(batch);
	bool ring_works;

	writer->ticket = count ? batch[0]->ticket : NO_TICKET;
	if (!STAILQ_EMPTY(&backlog.queue))
		pthread_cond_signal(&backlog.work);
	unlock();
	ring_works = npuq_jobs_write(writer->has_ring ? &writer->ring : NULL, batch, count);
	release_jobs(batch, count);
	lock();
	return_to_pool(batch, count);
	backlog.unwritten -= count;
	writer->ticket = NO_TICKET;
	if (!ring_works) {
		io_uring_queue_exit(&writer->ring);
		writer->has_ring = false;
	}
}

static void save_counters(void)
{
	backlog.next_save_ns = npuq_now() + SAVE_EVERY_NS;
	unlock();
	npuq_counters_save();
	lock();
}

static void rest(unsigned int *naps_left)
{
	if (*naps_left && !backlog.napping) {
		--*naps_left;
		backlog.napping = true;
		wait_until(npuq_now() + NAP_NS);
		backlog.napping = false;
		return;
	}
	if (++backlog.sleepers == backlog.writer_count)
		npuq_pool_rest(&backlog.pool);
	if (npuq_counters_unsaved())
		wait_until(backlog.next_save_ns);
	else
		pthread_cond_wait(&backlog.work, &backlog.lock);
	backlog.sleepers--;
}

/* A thread inherits the priority and the processor of the inference thread that started it. */
static void step_aside(void)
{
	const struct sched_param no_priority = {};
	cpu_set_t cores;

	pthread_setname_np(pthread_self(), "npuq-dump");
	pthread_setschedparam(pthread_self(), SCHED_BATCH, &no_priority);
	if (!sched_getaffinity(getpid(), sizeof(cores), &cores))
		sched_setaffinity(0, sizeof(cores), &cores);
}

static void *run_writer(void *argument)
{
	struct writer *writer = argument;
	unsigned int naps_left = 0;
	bool has_ring;

	step_aside();
	has_ring = !io_uring_queue_init(NPUQ_JOB_BATCH, &writer->ring, 0);
	lock();
	writer->has_ring = has_ring;
	for (;;) {
		if (npuq_counters_unsaved() && npuq_now() >= backlog.next_save_ns) {
			save_counters();
		} else if (STAILQ_EMPTY(&backlog.queue)) {
			rest(&naps_left);
		} else {
			write_batch(writer);
			naps_left = NAPS;
		}
	}
	return NULL;
}

/* Under the lock. One writer is enough to go on with. */
static int start_writers(void)
{
	int ret = 0;

	if (likely(backlog.writer_count))
		return 0;
	for (; backlog.writer_count < WRITERS; backlog.writer_count++) {
		struct writer *writer = &backlog.writers[backlog.writer_count];
		pthread_t thread;

		writer->ticket = NO_TICKET;
		ret = npuq_start_thread(&thread, run_writer, writer);
		if (ret)
			break;
		pthread_detach(thread);
	}
	return backlog.writer_count ? 0 : ret;
}

static void lose(struct npuq_config *config, enum npuq_loss why, uint64_t step, int error)
{
	if (!npuq_count_loss(config->counters, why, step, error))
		return;
	lock();
	start_writers();
	pthread_cond_signal(&backlog.work);
	unlock();
}

void npuq_backlog_fail(struct npuq_config *config, uint64_t step, int error)
{
	lose(config, NPUQ_LOST_FAILED, step, error);
}

/* Under the lock. A thread that is cancelled here would keep it for ever. */
static void await_progress(void)
{
	int state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	if (!STAILQ_EMPTY(&backlog.queue))
		pthread_cond_signal(&backlog.work);
	pthread_cond_wait(&backlog.progress, &backlog.lock);
	pthread_setcancelstate(state, NULL);
}

/* Fails with -EAGAIN where the dump is to be dropped. */
static int take_block(const struct npuq_dump_config *config, size_t size, struct npuq_block **out)
{
	struct npuq_block *block = NULL;
	bool waited = false;
	int ret;

	lock();
	ret = start_writers();
	/* Once all is written, what remains belongs to open operators, who may be waiting for us. */
	while (!ret && !(block = npuq_pool_take(&backlog.pool, config->memory, size)) &&
	       backlog.unwritten) {
		waited = !config->drop;
		if (config->drop)
			ret = -EAGAIN;
		else
			await_progress();
	}
	unlock();
	if (waited)
		npuq_count_wait();
	if (ret)
		return ret;
	*out = block ?: npuq_block_map(size);
	return *out ? 0 : npuq_fail(-ENOMEM, "no memory for a dump of %zu bytes", size);
}

static uint64_t payload_size(const struct npuq_dump *dump)
{
	uint64_t size = 0;

	for (size_t i = 0; i < dump->tensor_count; i++)
		if (dump->tensors[i].mark != NPUQ_DUMP_MISSING)
			size += dump->tensors[i].tensor.size;
	return size;
}

void npuq_backlog_prefetch(void)
{
	prefetchw(&backlog.lock);
	prefetchw(&backlog.pool);
	prefetchw(&backlog.unwritten);
	npuq_pool_prefetch(&backlog.pool);
}

struct npuq_job *npuq_backlog_reserve(struct npuq_config *config, struct npuq_job_place place,
				      const struct npuq_dump *dump)
{
	uint64_t cost = payload_size(dump);
	struct npuq_block *block;
	struct npuq_job *job;
	int ret;

	if (!npuq_counters_spend(config->counters, cost)) {
		lose(config, NPUQ_LOST_OVER_BUDGET, place.step, 0);
		return NULL;
	}
	ret = take_block(&config->public, npuq_job_size(place, dump), &block);
	if (ret) {
		npuq_counters_refund(config->counters, cost);
		lose(config,
		     ret == -EAGAIN && config->public.drop ? NPUQ_LOST_BEHIND : NPUQ_LOST_FAILED,
		     place.step, ret);
		return NULL;
	}
	job = container_of(block, struct npuq_job, block);
	job->config = npuq_config_get(config);
	npuq_job_init(job, place, dump);
	return job;
}

void npuq_backlog_submit(struct npuq_job *job)
{
	bool wake;

	lock();
	job->ticket = backlog.next_ticket++;
	STAILQ_INSERT_TAIL(&backlog.queue, job, in_queue);
	backlog.unwritten++;
	wake = backlog.sleepers == backlog.writer_count;
	unlock();
	if (wake)
		pthread_cond_signal(&backlog.work);
}

void npuq_backlog_cancel(struct npuq_job *job)
{
	release_jobs(&job, 1);
	lock();
	return_to_pool(&job, 1);
	unlock();
}

static bool is_unwritten_before(uint64_t ticket)
{
	for (unsigned int i = 0; i < backlog.writer_count; i++)
		if (backlog.writers[i].ticket < ticket)
			return true;
	return !STAILQ_EMPTY(&backlog.queue) && STAILQ_FIRST(&backlog.queue)->ticket < ticket;
}

/* Later jobs are not waited for, or a busy thread could hold this one up for ever. */
void npuq_backlog_drain(void)
{
	lock();
	for (uint64_t ticket = backlog.next_ticket; is_unwritten_before(ticket);)
		await_progress();
	unlock();
}

void npuq_backlog_finish(void)
{
	npuq_backlog_drain();
	npuq_counters_save();
}
