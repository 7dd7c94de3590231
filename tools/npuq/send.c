// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* npuq send. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "group.h"

/* A queue this deep keeps its consumers busy for longer than the nap. */
#define DEEP_QUEUE 128
#define NAP_US 500

struct options {
	struct queue_options queue;
	int64_t timeout_ns;
	struct argument_list files;
	bool raw;
	bool naps;
};

struct largest_file {
	const char *path;
	uint64_t size;
};

/* Before anything is sent, so that a mistyped name does not leave half the files in the queue. */
static int check_files(const struct options *options, struct largest_file *largest)
{
	struct stat file;

	for (int i = 0; i < options->files.count; i++) {
		const char *path = options->files.texts[i];

		if (access(path, R_OK) || stat(path, &file))
			return fail("%s: %m", path);
		if (!S_ISREG(file.st_mode))
			return fail("%s: not a regular file", path);
		if ((uint64_t)file.st_size > largest->size)
			*largest = (struct largest_file){ path, file.st_size };
	}
	return EXIT_SUCCESS;
}

static int check_size(struct largest_file largest, struct npuq_group *group)
{
	struct npuq_status *status;
	uint64_t room;

	if (npuq_group_status(group, &status))
		return fail_library();
	room = status->size;
	npuq_status_free(status);
	if (largest.size <= room)
		return EXIT_SUCCESS;
	return fail("%s: its %" PRIu64 " bytes can never fit in a group of %" PRIu64 "; see --size",
		    largest.path, largest.size, room);
}

static bool is_named_npy(const char *path)
{
	return !strcasecmp(strrchr(path, '.') ?: "", ".npy");
}

/* Returns null, or why the file has no description. */
static const char *describe_npy(const char *path, struct npuq_tensor_desc *desc, uint64_t *size)
{
	const struct npuq_tensor *tensor;
	struct npuq_dump *array;
	const char *obstacle = NULL;

	if (npuq_dump_open(path, &array))
		return npuq_last_error();
	tensor = &array->tensors->tensor;
	if (strcmp(array->container, "npy")) {
		obstacle = "it is not a .npy file";
	} else if (tensor->shape.rank > NPUQ_MAX_RANK) {
		obstacle = "it has too many dimensions for a description";
	} else {
		*desc = (struct npuq_tensor_desc){ tensor->dtype,
						   NPUQ_FORMAT_ND,
						   { tensor->shape.rank } };
		memcpy(desc->shape.dims, tensor->shape.dims, tensor->shape.rank * sizeof(int64_t));
		*size = tensor->size;
	}
	npuq_dump_close(array);
	return obstacle;
}

/*
 * A .npy file loses its header only if recv will write the very same again. Returns how many bytes
 * it has skipped: the header's, or none.
 */
static size_t skip_npy_header(FILE *file, const char *path, uint64_t file_size,
			      struct npuq_tensor_desc *desc)
{
	char ours[NPUQ_NPY_HEADER_SIZE], theirs[NPUQ_NPY_HEADER_SIZE];
	uint64_t size = 0;
	const char *obstacle = describe_npy(path, desc, &size);
	int length = obstacle ? 0 : npuq_npy_header(desc, ours);

	if (length > 0 && length + size == file_size && fread(theirs, length, 1, file) &&
	    !memcmp(ours, theirs, length))
		return length;
	fail("warning: %s goes whole, as plain bytes: %s", path,
	     obstacle ?:
			"it is not just one array in C order, as numpy.save(file, numpy.ascontiguousarray(array)) writes it");
	rewind(file);
	return 0;
}

static int read_message(FILE *file, const char *path, const struct options *options,
			struct npuq_group *group, struct npuq_mbuf **mbuf)
{
	struct npuq_tensor_desc desc;
	size_t skipped = 0, length;
	struct stat status;

	if (fstat(fileno(file), &status))
		return fail("%s: %m", path);
	if (!options->raw && is_named_npy(path))
		skipped = skip_npy_header(file, path, status.st_size, &desc);
	length = status.st_size - skipped;
	if (npuq_mbuf_alloc(group, length, options->timeout_ns, mbuf) ||
	    (skipped && npuq_flow_set_tensor(*mbuf, &desc)))
		return fail("%s: %s", path, npuq_last_error());
	if (fread(npuq_mbuf_data(*mbuf), 1, length, file) == length && fgetc(file) == EOF &&
	    !ferror(file))
		return EXIT_SUCCESS;
	return ferror(file) ? fail("%s: %m", path) :
			      fail("%s: its size is not the %jd bytes that it claimed", path,
				   (intmax_t)status.st_size);
}

/* Waiting at once for each place in a full queue would have the consumer wake us for every file. */
static int enqueue(const struct options *options, struct npuq_queue *queue, struct npuq_mbuf *mbuf)
{
	if (options->naps) {
		int ret = npuq_enqueue(queue, mbuf, 0);

		if (ret != -EAGAIN)
			return ret;
		usleep(NAP_US);
	}
	return npuq_enqueue(queue, mbuf, options->timeout_ns);
}

static int send_file(const char *path, const struct options *options, struct npuq_group *group,
		     struct npuq_queue *queue)
{
	FILE *file = fopen(path, "rbe");
	struct npuq_mbuf *mbuf = NULL;
	int status;

	if (!file)
		return fail("%s: %m", path);
	status = read_message(file, path, options, group, &mbuf);
	fclose(file);
	if (!status && enqueue(options, queue, mbuf))
		status = fail("%s: %s", path, npuq_last_error());
	if (status)
		npuq_mbuf_free(mbuf);
	return status;
}

int run_send(int argc, char **argv)
{
	struct options options = { .queue.queue.use = NPUQ_PRODUCER, .timeout_ns = NPUQ_FOREVER };
	struct npuq_group *group;
	struct npuq_queue *queue;
	struct npuq_queue_stats stats = { sizeof(stats) };
	struct largest_file largest = {};
	int status, sent = 0;
	const struct command_option known[] = {
		FLAG_OPTION(&options.raw, "raw", 'r', "Send a .npy file whole, like any other"),
		TIME_OPTION(&options.timeout_ns, "timeout", 0,
			    "Fail after waiting this long for room"),
		QUEUE_OPTIONS(&options.queue),
		ARGUMENT(&options.queue.queue_name, QUEUE_IS_MISSING),
		ARGUMENT_LIST(&options.files, "give a QUEUE and at least one FILE"),
		{},
	};

	parse_command_line(
		argc, argv, known, "QUEUE FILE...",
		"Send each FILE as one message, creating the queue and its group if they are missing. A .npy file goes as its array, with its type and shape as the tensor description.");
	if (check_files(&options, &largest) || open_queue(&options.queue, &group, &queue))
		return EXIT_FAILURE;
	cancel_on_signal(group);
	status = npuq_queue_stats(queue, &stats) ? fail_library() : check_size(largest, group);
	options.naps = options.timeout_ns && stats.depth >= DEEP_QUEUE;
	while (!status && !was_signalled() && sent < options.files.count) {
		status = send_file(options.files.texts[sent], &options, group, queue);
		sent += !status;
	}
	if (sent < options.files.count)
		status = fail("sent %d of %d files", sent, options.files.count);
	return close_group(group, queue, status);
}
