// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/uio.h>

#include "common/file.h"
#include "dumper/counters.h"
#include "dumper/job_write.h"
#include "dumpfile/writer.h"

/* A buffered write goes to one of io_uring's threads, which takes longer than a small write. */
#define RING_FROM (64 << 10)

/* A job on its way into a file. */
struct output {
	struct npuq_job *job;
	char *folder;
	struct npuq_file *file;
	uint8_t *header;
	struct iovec *parts;
	size_t part_count;
	uint64_t size, written;
};

static int name_folder(struct output *output)
{
	const struct npuq_job_place *place = &output->job->place;

	if (!place->has_steps)
		output->folder = strdup(place->folder);
	else if (asprintf(&output->folder, "%s/%" PRIu64, place->folder, place->step) < 0)
		output->folder = NULL;
	return output->folder ? 0 : npuq_fail_nomem();
}

static int start_output(struct output *output, bool repeated)
{
	const struct npuq_job *job = output->job;
	const struct npuq_file_attempt attempt = { job->file_id, repeated };
	size_t header_size;
	int ret = name_folder(output);

	if (ret)
		return ret;
	if (job->statistics)
		ret = npuq_dump_encode_stats(&job->dump, job->statistics, &output->header,
					     &header_size);
	else
		ret = npuq_dump_encode_header(&job->dump, NPUQ_DUMP_NAME_DATA, &output->header,
					      &header_size);
	if (ret)
		return ret;
	output->parts = malloc((job->dump.tensor_count + 1) * sizeof(*output->parts));
	if (!output->parts)
		return npuq_fail_nomem();
	output->parts[output->part_count++] = (struct iovec){ output->header, header_size };
	output->size = header_size;
	for (size_t i = 0; !job->statistics && i < job->dump.tensor_count; i++) {
		const struct npuq_tensor *tensor = &job->tensors[i].tensor;

		if (job->tensors[i].mark == NPUQ_DUMP_MISSING)
			continue;
		output->parts[output->part_count++] =
			(struct iovec){ (void *)tensor->data, tensor->size };
		output->size += tensor->size;
	}
	return npuq_dump_create(output->folder, 0, &attempt, &output->file);
}

/* Writes whatever the ring has not, and so also learns why the ring stopped short. */
static int write_rest(struct output *output)
{
	struct iovec *part = output->parts, *end = part + output->part_count;
	uint64_t skip = output->written;

	while (output->written < output->size) {
		ssize_t written;

		for (; skip >= part->iov_len; part++)
			skip -= part->iov_len;
		*part = (struct iovec){ (char *)part->iov_base + skip, part->iov_len - skip };
		written = TEMP_FAILURE_RETRY(pwritev(npuq_file_fd(output->file), part,
						     MIN(end - part, IOV_MAX), output->written));
		if (written < 0)
			return npuq_fail_errno("cannot write a dump in %s: %m", output->folder);
		output->written += written;
		skip = written;
	}
	return 0;
}

static int end_output(struct output *output, int error)
{
	const struct npuq_job *job = output->job;

	if (!error)
		error = write_rest(output);
	if (error)
		npuq_file_discard(output->file);
	else
		error = npuq_dump_commit(output->file, output->folder,
					 job->statistics ? NPUQ_DUMP_NAME_STATISTICS :
							   NPUQ_DUMP_NAME_DATA,
					 &job->dump, 0, NULL);
	free(output->parts);
	free(output->header);
	free(output->folder);
	return error;
}

static void end_job(struct output *output, int error)
{
	struct npuq_job *job = output->job;

	error = end_output(output, error);
	if (error)
		npuq_count_loss(job->config->counters, NPUQ_LOST_FAILED, job->place.step, error);
	else
		npuq_count_written(job->config->counters);
	npuq_block_set_content(&job->block, NPUQ_BLOCK_NOTHING);
}

int npuq_job_write_again(struct npuq_job *job)
{
	struct output output = { job };

	return end_output(&output, start_output(&output, true));
}

/* Returns false if the ring did not take them all. Nothing is in flight afterwards. */
static bool write_through_ring(struct io_uring *ring, struct output *outputs, size_t count)
{
	struct io_uring_cqe *done;
	int taken;

	for (size_t i = 0; i < count; i++) {
		struct io_uring_sqe *request = io_uring_get_sqe(ring);

		io_uring_prep_writev(request, npuq_file_fd(outputs[i].file), outputs[i].parts,
				     MIN(outputs[i].part_count, IOV_MAX), 0);
		io_uring_sqe_set_data64(request, i);
	}
	taken = io_uring_submit_and_wait(ring, count);
	for (int left = taken; left > 0; left--) {
		/* The kernel is reading our memory, so giving up is not safe. */
		while (io_uring_wait_cqe(ring, &done))
			sched_yield();
		outputs[done->user_data].written = MAX(done->res, 0);
		io_uring_cqe_seen(ring, done);
	}
	return taken == (int)count;
}

bool npuq_jobs_write(struct io_uring *ring, struct npuq_job *const *jobs, size_t job_count)
{
	struct output large[NPUQ_JOB_BATCH];
	size_t large_count = 0;
	bool ring_works;

	for (size_t i = 0; i < job_count; i++) {
		struct output output = { jobs[i] };
		int ret = start_output(&output, false);

		if (!ret && ring && output.size >= RING_FROM)
			large[large_count++] = output;
		else
			end_job(&output, ret);
	}
	ring_works = !large_count || write_through_ring(ring, large, large_count);
	for (size_t i = 0; i < large_count; i++)
		end_job(&large[i], 0);
	return ring_works;
}
