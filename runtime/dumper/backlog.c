// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <pthread.h>
#include <unistd.h>

#include "common/parallel.h"
#include "dumper/job_write.h"
#include "dumper/counters.h"
#include "dumper/backlog.h"
#include "core/port.h"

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

struct spool {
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

#define EMPTY_SPOOL                                                                            \
	{                                                                                      \
		PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, PTHREAD_COND_INITIALIZER, \
			.queue = STAILQ_HEAD_INITIALIZER(spool.queue),                         \
	}

static struct spool spool = EMPTY_SPOOL;

static void lock(void)
{
	pthread_mutex_lock(&spool.lock);
}

static void unlock(void)
{
	pthread_mutex_unlock(&spool.lock);
}

/* The threads, the pool and the dumps in it stay with the parent. */
static void start_anew(void)
{
	for (unsigned int i = 0; i < spool.writer_count; i++)
		if (spool.writers[i].has_ring)
			io_uring_queue_exit(&spool.writers[i].ring);
	unlock();
	spool = (struct spool)EMPTY_SPOOL;
}

static __attribute__((constructor(201))) void watch_forks(void)
{
	pthread_atfork(lock, unlock, start_anew);
}

static void wait_until(uint64_t ns)
{
	const struct timespec until = { (time_t)(ns / 1000000000), (long)(ns % 1000000000) };

	pthread_cond_clockwait(&spool.work, &spool.lock, CLOCK_MONOTONIC, &until);
}

static size_t take_batch(struct npuq_job *batch[NPUQ_JOB_BATCH])
{
	size_t count = 0, bytes = 0;

	while (count < NPUQ_JOB_BATCH && bytes < BATCH_BYTES && !STAILQ_EMPTY(&spool.queue)) {
		batch[count] = STAILQ_FIRST(&spool.queue);
		STAILQ_REMOVE_HEAD(&spool.queue, in_queue);
		bytes += batch[count++]->block.size;
	}
	return count;
}

/* Takes the lock, and returns with it. */
static void free_jobs(struct npuq_job **jobs, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		npuq_config_put(jobs[i]->config);
		if (jobs[i]->block.outside) {
			npuq_block_unmap(&jobs[i]->block);
			jobs[i] = NULL;
		}
	}
	lock();
	for (size_t i = 0; i < count; i++)
		if (jobs[i])
			npuq_pool_give(&spool.pool, &jobs[i]->block);
	pthread_cond_broadcast(&spool.progress);
}

/* These three are called with the lock, and drop it meanwhile. */
static void write_batch(struct writer *writer)
{
	struct npuq_job *batch[NPUQ_JOB_BATCH];
	size_t count = take_batch(batch);
	bool ring_works;

	writer->ticket = count ? batch[0]->ticket : NO_TICKET;
	if (!STAILQ_EMPTY(&spool.queue))
		pthread_cond_signal(&spool.work);
	unlock();
	ring_works = npuq_jobs_write(writer->has_ring ? &writer->ring : NULL, batch, count);
	free_jobs(batch, count);
	spool.unwritten -= count;
	writer->ticket = NO_TICKET;
	if (!ring_works) {
		io_uring_queue_exit(&writer->ring);
		writer->has_ring = false;
	}
}

static void save_counters(void)
{
	spool.next_save_ns = npuq_now() + SAVE_EVERY_NS;
	unlock();
	npuq_counters_save();
	lock();
}

static void rest(unsigned int *naps_left)
{
	if (*naps_left && !spool.napping) {
		--*naps_left;
		spool.napping = true;
		wait_until(npuq_now() + NAP_NS);
		spool.napping = false;
		return;
	}
	if (++spool.sleepers == spool.writer_count)
		npuq_pool_rest(&spool.pool);
	if (npuq_counters_unsaved())
		wait_until(spool.next_save_ns);
	else
		pthread_cond_wait(&spool.work, &spool.lock);
	spool.sleepers--;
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
		if (npuq_counters_unsaved() && npuq_now() >= spool.next_save_ns) {
			save_counters();
		} else if (STAILQ_EMPTY(&spool.queue)) {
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

	if (likely(spool.writer_count))
		return 0;
	for (; spool.writer_count < WRITERS; spool.writer_count++) {
		struct writer *writer = &spool.writers[spool.writer_count];
		pthread_t thread;

		writer->ticket = NO_TICKET;
		ret = npuq_start_thread(&thread, run_writer, writer);
		if (ret)
			break;
		pthread_detach(thread);
	}
	return spool.writer_count ? 0 : ret;
}

static void lose(struct npuq_config *config, enum npuq_loss why, uint64_t step, int error)
{
	if (!npuq_count_loss(config->counters, why, step, error))
		return;
	lock();
	start_writers();
	pthread_cond_signal(&spool.work);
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
	if (!STAILQ_EMPTY(&spool.queue))
		pthread_cond_signal(&spool.work);
	pthread_cond_wait(&spool.progress, &spool.lock);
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
	while (!ret && !(block = npuq_pool_take(&spool.pool, config->memory, size)) &&
	       spool.unwritten) {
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
	prefetchw(&spool.lock);
	prefetchw(&spool.pool);
	prefetchw(&spool.unwritten);
	npuq_pool_prefetch(&spool.pool);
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
	job->ticket = spool.next_ticket++;
	STAILQ_INSERT_TAIL(&spool.queue, job, in_queue);
	spool.unwritten++;
	wake = spool.sleepers == spool.writer_count;
	unlock();
	if (wake)
		pthread_cond_signal(&spool.work);
}

void npuq_backlog_cancel(struct npuq_job *job)
{
	free_jobs(&job, 1);
	unlock();
}

static bool is_unwritten_before(uint64_t ticket)
{
	for (unsigned int i = 0; i < spool.writer_count; i++)
		if (spool.writers[i].ticket < ticket)
			return true;
	return !STAILQ_EMPTY(&spool.queue) && STAILQ_FIRST(&spool.queue)->ticket < ticket;
}

/* Later jobs are not waited for, or a busy thread could hold this one up for ever. */
void npuq_backlog_drain(void)
{
	lock();
	for (uint64_t ticket = spool.next_ticket; is_unwritten_before(ticket);)
		await_progress();
	unlock();
}

void npuq_backlog_finish(void)
{
	npuq_backlog_drain();
	npuq_counters_save();
}
