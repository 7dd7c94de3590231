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

static bool has_suffix(const char *path, const char *suffix)
{
	return !strcasecmp(strrchr(path, '.') ?: "", suffix);
}

/*
 * Leaves @mbuf null for a .npy file that is to go whole, as it would if it had another name. An
 * archive of plain bytes would be of no use to a reader that expects names.
 */
static int read_arrays(const char *path, const struct options *options, struct npuq_group *group,
		       struct npuq_mbuf **mbuf)
{
	struct npuq_bytes file;
	int ret;

	if (npuq_file_map(path, &file))
		return fail_library();
	ret = npuq_message_from_numpy(group, file, options->timeout_ns, mbuf);
	npuq_file_unmap(&file);
	if (!ret)
		return EXIT_SUCCESS;
	if (ret != -EBADMSG && ret != -ENOTSUP)
		return fail("%s: %s", path, npuq_last_error());
	if (has_suffix(path, ".npz"))
		return fail("%s: %s; --raw sends a file as plain bytes", path, npuq_last_error());
	fail("warning: %s goes whole, as plain bytes: %s", path, npuq_last_error());
	return EXIT_SUCCESS;
}

static int read_bytes(FILE *file, const char *path, const struct options *options,
		      struct npuq_group *group, struct npuq_mbuf **mbuf)
{
	struct stat status;
	size_t length;

	if (fstat(fileno(file), &status))
		return fail("%s: %m", path);
	length = status.st_size;
	if (npuq_mbuf_alloc(group, length, options->timeout_ns, mbuf))
		return fail("%s: %s", path, npuq_last_error());
	if (fread(npuq_mbuf_data(*mbuf), 1, length, file) == length && fgetc(file) == EOF &&
	    !ferror(file))
		return EXIT_SUCCESS;
	return ferror(file) ?
		       fail("%s: %m", path) :
		       fail("%s: its size is not the %zu bytes that it claimed", path, length);
}

static int read_message(const char *path, const struct options *options, struct npuq_group *group,
			struct npuq_mbuf **mbuf)
{
	int status = EXIT_SUCCESS;
	FILE *file;

	if (!options->raw && (has_suffix(path, ".npy") || has_suffix(path, ".npz")))
		status = read_arrays(path, options, group, mbuf);
	if (status || *mbuf)
		return status;
	file = fopen(path, "rbe");
	if (!file)
		return fail("%s: %m", path);
	status = read_bytes(file, path, options, group, mbuf);
	fclose(file);
	return status;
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
	struct npuq_mbuf *mbuf = NULL;
	int status = read_message(path, options, group, &mbuf);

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
		FLAG_OPTION(&options.raw, "raw", 'r',
			    "Send a .npy or .npz file whole, like any other"),
		TIME_OPTION(&options.timeout_ns, "timeout", 0,
			    "Fail after waiting this long for room"),
		QUEUE_OPTIONS(&options.queue),
		ARGUMENT(&options.queue.queue_name, QUEUE_IS_MISSING),
		ARGUMENT_LIST(&options.files, "give a QUEUE and at least one FILE"),
		{},
	};

	parse_command_line(
		argc, argv, known, "QUEUE FILE...",
		"Send each FILE as one message, creating the queue and its group if they are missing. A .npy file goes as its array, with its type and shape as the tensor description, and a .npz file as named tensors, with the JSON text in its array __meta__ as the metadata.");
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
