// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <pthread.h>
#include <sys/random.h>
#include <unistd.h>

#include "common/parallel.h"
#include "core/port.h"
#include "dumper/backlog.h"
#include "dumper/counters.h"
#include "dumper/disk_wait.h"
#include "dumper/job_write.h"
#include "dumper/losses.h"
#include "dumper/pool.h"
#include "dumper/sweep.h"

/* Creating a file is mostly processor time, and a whole-or-nothing name adds to it. */
#define WRITERS 2
#define BATCH_BYTES (1 << 20)
/* Waking a thread costs the caller microseconds, so while dumps keep coming a writer polls. */
#define NAP_NS 1000000
#define NAPS 100
#define SAVE_EVERY_NS 1000000000
/* Fresh pages are slow to fill, so a pool outlasts the pauses of a pipeline. */
#define KEEP_POOL_NS 10000000000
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
	uint64_t next_ticket, next_save_ns, last_write_ns;
	/* Added to a ticket, it gives the id of a job's file. */
	uint64_t first_file_id;
	/* Jobs that are submitted and not yet written. */
	size_t unwritten;
	/* Jobs that have memory of their own. */
	size_t outside_pool;
	/* The latest settings that had dumps on, or null. */
	struct npuq_config *heir;
	/* Whether a thread is finishing leftovers, and whether they are too large to leave. */
	bool inheriting, overdrawn;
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
	npuq_config_put(backlog.heir);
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
		if (!jobs[i]->in_pool) {
			npuq_losses_forget(jobs[i]->if_killed);
			npuq_block_destroy(&jobs[i]->block);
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
		else
			backlog.outside_pool--;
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
	backlog.last_write_ns = npuq_now();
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
	uint64_t keep_until = backlog.last_write_ns + KEEP_POOL_NS;
	bool keeps_pool = npuq_now() < keep_until;

	if (*naps_left && !backlog.napping) {
		--*naps_left;
		backlog.napping = true;
		wait_until(npuq_now() + NAP_NS);
		backlog.napping = false;
		return;
	}
	if (++backlog.sleepers == backlog.writer_count && !keeps_pool)
		npuq_pool_rest(&backlog.pool);
	if (npuq_counters_unsaved())
		wait_until(backlog.next_save_ns);
	else if (keeps_pool && backlog.pool.file)
		wait_until(keep_until);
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
	backlog.last_write_ns = npuq_now();
	if (getrandom(&backlog.first_file_id, sizeof(uint64_t), GRND_NONBLOCK) < 0)
		backlog.first_file_id = npuq_wall_time();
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

/*
 * Under the lock. Returns false if only a wait can make room, and otherwise sets @out to a block of
 * the pool, or to null for a job that is to get memory of its own.
 */
static bool find_room(const struct npuq_dump_config *config, size_t size, struct npuq_block **out)
{
	if (unlikely(backlog.overdrawn || (config->drop && backlog.outside_pool)))
		return false;
	*out = npuq_pool_take(&backlog.pool, config->memory, size);
	if (likely(*out))
		return true;
	/* Once all is written, what remains belongs to open operators, who may be waiting for us. */
	if (backlog.unwritten)
		return false;
	if (config->drop) {
		if (size > config->memory || !npuq_pool_is_empty(&backlog.pool))
			return false;
		npuq_pool_rest(&backlog.pool);
	}
	backlog.outside_pool++;
	return true;
}

static int make_block(struct npuq_config *config, size_t size, struct npuq_block **out)
{
	int ret = npuq_block_create(size, true, out);

	if (!ret)
		return 0;
	if (!atomic_exchange(&config->counters->warned_of_file, true))
		npuq_log(NPUQ_LOG_WARNING, "%s, so %s; enlarge it, or set NPUQ_DIR",
			 npuq_last_error(),
			 config->public.drop ? "such dumps are written one at a time" :
					       "operators wait until such dumps are written");
	ret = npuq_block_create(size, false, out);
	if (ret) {
		lock();
		backlog.outside_pool--;
		unlock();
	}
	return ret;
}

/* Fails with -EAGAIN where the dump is to be dropped. */
static int take_job(struct npuq_dumped_run *run, struct npuq_config *config, size_t size,
		    struct npuq_job **out)
{
	struct npuq_block *block = NULL;
	struct npuq_disk_wait wait = {};
	bool in_pool;
	int ret;

	lock();
	ret = start_writers();
	while (!ret && !find_room(&config->public, size, &block)) {
		if (config->public.drop) {
			ret = -EAGAIN;
		} else if (wait.run) {
			await_progress();
		} else {
			unlock();
			wait = npuq_disk_wait_begin(run, config);
			lock();
		}
	}
	unlock();
	npuq_disk_wait_end(&wait);
	in_pool = block;
	if (!ret && !in_pool)
		ret = make_block(config, size, &block);
	if (ret)
		return ret;
	*out = container_of(block, struct npuq_job, block);
	(*out)->in_pool = in_pool;
	return 0;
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

struct npuq_job *npuq_backlog_reserve(struct npuq_dumped_run *run, struct npuq_config *config,
				      struct npuq_job_place place, const struct npuq_dump *dump)
{
	uint64_t cost = payload_size(dump);
	struct npuq_job *job;
	int ret;

	if (!npuq_counters_spend(config->counters, cost)) {
		lose(config, NPUQ_LOST_OVER_BUDGET, place.step, 0);
		return NULL;
	}
	ret = take_job(run, config, npuq_job_size(place, dump), &job);
	if (ret) {
		npuq_counters_refund(config->counters, cost);
		lose(config,
		     ret == -EAGAIN && config->public.drop ? NPUQ_LOST_BEHIND : NPUQ_LOST_FAILED,
		     place.step, ret);
		return NULL;
	}
	job->config = npuq_config_get(config);
	job->run = run;
	job->if_killed = NULL;
	job->statistics = config->public.statistics;
	job->path_length = strlen(config->absolute_path);
	npuq_job_init(job, place, dump);
	return job;
}

static void enqueue(struct npuq_job *job)
{
	bool wake;

	lock();
	job->ticket = backlog.next_ticket++;
	job->file_id = backlog.first_file_id + job->ticket;
	npuq_block_set_content(&job->block, NPUQ_BLOCK_JOB);
	STAILQ_INSERT_TAIL(&backlog.queue, job, in_queue);
	backlog.unwritten++;
	wake = backlog.sleepers == backlog.writer_count;
	unlock();
	if (wake)
		pthread_cond_signal(&backlog.work);
}

static bool is_unwritten_before(uint64_t ticket)
{
	for (unsigned int i = 0; i < backlog.writer_count; i++)
		if (backlog.writers[i].ticket < ticket)
			return true;
	return !STAILQ_EMPTY(&backlog.queue) && STAILQ_FIRST(&backlog.queue)->ticket < ticket;
}

/* Later jobs are not waited for, or a busy thread could hold this one up for ever. */
static void drain(void)
{
	lock();
	for (uint64_t ticket = backlog.next_ticket; is_unwritten_before(ticket);)
		await_progress();
	unlock();
}

/*
 * A job that is in no backlog file would die with the process, so it is waited for, or else
 * counted.
 */
void npuq_backlog_submit(struct npuq_job *job)
{
	struct npuq_loss_counts counts = {};
	struct npuq_disk_wait wait;

	if (likely(job->block.file)) {
		enqueue(job);
	} else if (job->config->public.drop) {
		npuq_losses_add(&counts, NPUQ_LOST_BEHIND, job->place.step);
		job->if_killed = npuq_losses_keep(job->config, &counts);
		enqueue(job);
	} else {
		wait = npuq_disk_wait_begin(job->run, job->config);
		enqueue(job);
		drain();
		npuq_disk_wait_end(&wait);
	}
}

void npuq_backlog_cancel(struct npuq_job *job)
{
	npuq_counters_refund(job->config->counters, payload_size(&job->dump));
	release_jobs(&job, 1);
	lock();
	return_to_pool(&job, 1);
	unlock();
}

static void finish_leftovers(bool always)
{
	struct npuq_finisher finisher = {};
	struct npuq_config *heir;

	lock();
	heir = npuq_config_get(backlog.heir);
	if (heir) {
		finisher.elsewhere = heir->absolute_path;
		finisher.losses = backlog.overdrawn ? heir->counters : NULL;
	}
	unlock();
	if (heir || always)
		npuq_leftovers_finish(&finisher);
	npuq_counters_save();
	npuq_config_put(heir);
}

static void *run_heir(void *unused)
{
	step_aside();
	finish_leftovers(true);
	lock();
	backlog.inheriting = backlog.overdrawn = false;
	pthread_cond_broadcast(&backlog.progress);
	unlock();
	return NULL;
}

/*
 * A stage that keeps crashing on a slow or full disk would leave more each time. So if over twice
 * its memory is left, that counts as being behind, and what cannot be written of it is given up.
 */
void npuq_backlog_inherit(struct npuq_config *config)
{
	int64_t size = npuq_leftovers_size();
	struct npuq_config *former;
	pthread_t thread;

	lock();
	former = backlog.heir;
	backlog.heir = npuq_config_get(config);
	if (size >= 0 && !backlog.inheriting && !npuq_start_thread(&thread, run_heir, NULL)) {
		pthread_detach(thread);
		backlog.inheriting = true;
		backlog.overdrawn = (uint64_t)size / 2 > config->public.memory;
	}
	unlock();
	npuq_config_put(former);
}

void npuq_backlog_finish(bool always)
{
	drain();
	finish_leftovers(always);
}

void npuq_backlog_rest(bool exiting)
{
	lock();
	npuq_pool_rest(&backlog.pool);
	if (exiting && !backlog.unwritten)
		npuq_backlog_files_unlink();
	unlock();
}
