// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* npuq recv. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "group.h"

#define NUMBER_DIGITS 12
#define PATH_SIZE (PATH_MAX + 32)
#define FILES_PER_TURN 64

struct options {
	struct queue_options queue;
	uint64_t count;
	int64_t timeout_ns;
	bool drops;
	bool raw;
};

/*
 * Recvs that share a folder take turns, or a file taken back would leave a gap in the numbers for a
 * later message to fill. Without the lock only that order suffers.
 */
struct folder {
	const char *path;
	uint64_t last_number;
	/* The descriptor that has the lock, or -1. */
	int lock;
	/* Files written under it. */
	unsigned int turn_length;
};

static void end_turn(struct folder *folder)
{
	if (folder->lock >= 0)
		close(folder->lock);
	folder->lock = -1;
	folder->turn_length = 0;
}

static void begin_turn(struct folder *folder)
{
	folder->lock = open(folder->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (folder->lock >= 0 && flock(folder->lock, LOCK_EX))
		end_turn(folder);
}

/* Numbers go on from the files that are there, so that a second run sorts after the first. */
static int find_last_number(struct folder *folder)
{
	DIR *listing = opendir(folder->path);
	struct dirent *entry;

	if (!listing)
		return fail("%s: %m", folder->path);
	while ((entry = readdir(listing))) {
		uint64_t number = strtoull(entry->d_name, NULL, 10);

		if (strspn(entry->d_name, "0123456789") == NUMBER_DIGITS &&
		    number > folder->last_number)
			folder->last_number = number;
	}
	closedir(listing);
	return EXIT_SUCCESS;
}

enum file_kind {
	BIN,
	NPY,
	NPZ,
	KIND_COUNT
};

/* How a message is to be written. */
struct form {
	enum file_kind kind;
	/* Null for one that is not looked into. */
	struct npuq_message *contents;
	char header[NPUQ_NPY_HEADER_SIZE];
	size_t header_length;
};

/* A message that makes no sense must not block the queue, so its bytes are written as they are. */
static int choose_form(struct npuq_mbuf *message, struct form *form)
{
	const struct npuq_message_tensor *first;
	struct npuq_tensor_desc desc;
	const char *meta;
	int ret;

	if (npuq_mbuf_chain_count(message) != 1)
		return 0;
	ret = npuq_message_open(message, &form->contents);
	if (!ret)
		ret = npuq_message_meta(form->contents, &meta);
	if (ret == -EBADMSG)
		fail("warning: message %" PRIu64 " is written as plain bytes: %s",
		     npuq_flow_transaction_id(message), npuq_last_error());
	if (ret)
		return ret == -EBADMSG ? 0 : ret;
	first = form->contents->tensors;
	if (form->contents->count != 1 || form->contents->has_meta || *first->name) {
		form->kind = NPZ;
	} else if (!npuq_flow_get_tensor(message, &desc) &&
		   first->size == npuq_mbuf_length(message)) {
		ret = npuq_npy_header(&first->desc, form->header);
		form->kind = ret < 0 ? BIN : NPY;
		form->header_length = ret < 0 ? 0 : ret;
	}
	return 0;
}

static const char *name_file(const struct folder *folder, enum file_kind kind, char path[PATH_SIZE])
{
	static const char *const suffixes[] = { [BIN] = "bin", [NPY] = "npy", [NPZ] = "npz" };

	snprintf(path, PATH_SIZE, "%.*s/%0*" PRIu64 ".%s", PATH_MAX, folder->path, NUMBER_DIGITS,
		 folder->last_number, suffixes[kind]);
	return path;
}

static bool is_number_taken(const struct folder *folder)
{
	char path[PATH_SIZE];

	for (enum file_kind kind = 0; kind < KIND_COUNT; kind++)
		if (!access(name_file(folder, kind, path), F_OK))
			return true;
	return false;
}

/* Between turns another recv may have taken numbers, for files of any kind. */
static void take_number(struct folder *folder)
{
	do
		folder->last_number++;
	while (!folder->turn_length && is_number_taken(folder));
}

/* A chain is written as one file. */
static int write_file(struct npuq_mbuf *message, const struct form *form, const char *path)
{
	unsigned int count = form->kind == NPZ ? 0 : npuq_mbuf_chain_count(message);
	struct npuq_file *file;
	struct npuq_mbuf *part;
	int ret = npuq_file_create(path, NPUQ_FILE_PRIVATE, &file);

	if (ret)
		return ret;
	if (form->kind == NPZ)
		ret = npuq_npz_write(form->contents, file);
	if (form->kind == NPY)
		npuq_file_write(file, form->header, form->header_length);
	for (unsigned int i = 0; i < count && !npuq_mbuf_chain_get(message, i, &part); i++)
		npuq_file_write(file, npuq_mbuf_data(part), npuq_mbuf_length(part));
	if (!ret)
		return npuq_file_commit(file);
	npuq_file_discard(file);
	return ret;
}

static int save(struct npuq_mbuf *message, bool raw, struct folder *folder, char path[PATH_SIZE])
{
	struct form form = { BIN };
	int ret = raw ? 0 : choose_form(message, &form);

	if (!ret) {
		do {
			take_number(folder);
			ret = write_file(message, &form, name_file(folder, form.kind, path));
			folder->turn_length = ret || folder->lock < 0 ? 0 : folder->turn_length + 1;
		} while (ret == -EEXIST);
	}
	npuq_message_close(form.contents);
	return ret;
}

/*
 * A message leaves the queue only once it is in its file, so a full disk or a kill loses nothing.
 * If another consumer takes it meanwhile, the file goes again. A queue that drops could win that
 * race every time, so there the message is taken first.
 */
static int next_message(const struct options *options, struct npuq_queue *queue, int64_t timeout_ns,
			struct npuq_mbuf **message, uint64_t *position)
{
	return options->drops ? npuq_dequeue(queue, timeout_ns, message) :
				npuq_queue_peek(queue, timeout_ns, message, position);
}

static int receive(const struct options *options, struct npuq_queue *queue, struct folder *folder)
{
	struct npuq_mbuf *message;
	char path[PATH_SIZE];
	uint64_t position = 0;
	int ret;

	do {
		/* A turn goes on only while messages are waiting. */
		if (!folder->turn_length || folder->turn_length == FILES_PER_TURN ||
		    next_message(options, queue, 0, &message, &position)) {
			end_turn(folder);
			ret = next_message(options, queue, options->timeout_ns, &message,
					   &position);
			if (ret)
				break;
			begin_turn(folder);
		}
		ret = save(message, options->raw, folder, path);
		npuq_mbuf_free(message);
		if (!ret && !options->drops) {
			ret = npuq_queue_consume(queue, position);
			if (ret && !unlink(path))
				folder->last_number--;
		}
	} while (ret == -EALREADY);
	return ret;
}

static int receive_all(struct options *options, struct npuq_queue *queue, struct folder *folder,
		       uint64_t *received)
{
	struct npuq_queue_stats stats = { sizeof(stats) };
	int ret = npuq_queue_stats(queue, &stats);

	options->drops = stats.policy & NPUQ_QUEUE_OVERWRITE || stats.max_age_ns;
	while (!ret && !was_signalled() && *received < options->count) {
		ret = receive(options, queue, folder);
		*received += !ret;
	}
	end_turn(folder);
	return ret;
}

/* Leaves both null after a signal. */
static int follow_queue(struct queue_options *options, struct npuq_group **group,
			struct npuq_queue **queue)
{
	npuq_queue_close(*queue);
	*queue = NULL;
	if (follow_group(options->group_name, &options->group, group))
		return EXIT_FAILURE;
	if (*group && npuq_queue_open(*group, options->queue_name, &options->queue, queue))
		return close_group(*group, NULL, fail_library());
	return EXIT_SUCCESS;
}

int run_recv(int argc, char **argv)
{
	struct options options = { .queue.queue.use = NPUQ_CONSUMER,
				   .count = UINT64_MAX,
				   .timeout_ns = NPUQ_FOREVER };
	struct folder folder = { .lock = -1 };
	uint64_t received = 0;
	struct npuq_group *group;
	struct npuq_queue *queue;
	int ret;
	const struct command_option known[] = {
		TEXT_OPTION(&folder.path, "out", 'o', "DIR",
			    "The folder for the files, created if it is missing"),
		NUMBER_OPTION(&options.count, 0, UINT64_MAX - 1, "count", 'n', "N",
			      "Stop after N messages; default: at a signal"),
		FLAG_OPTION(&options.raw, "raw", 'r',
			    "Write a message as its bare bytes, not as a .npy or .npz file"),
		TIME_OPTION(&options.timeout_ns, "timeout", 0,
			    "Fail after waiting this long for a message"),
		QUEUE_OPTIONS(&options.queue),
		ARGUMENT(&options.queue.queue_name, QUEUE_IS_MISSING),
		{},
	};

	parse_command_line(
		argc, argv, known, "QUEUE --out DIR",
		"Write each message to a file; the names sort in the order of arrival. A message with a tensor description becomes a .npy file, and one with names or metadata a .npz file. The queue and its group are created if they are missing.");
	if (!folder.path)
		return fail_usage(argv[0], "give --out DIR for the files");
	if (npuq_make_folders(folder.path))
		return fail_library();
	if (find_last_number(&folder) || open_queue(&options.queue, &group, &queue))
		return EXIT_FAILURE;
	do {
		cancel_on_signal(group);
		ret = receive_all(&options, queue, &folder, &received);
		if (ret == -EIDRM && follow_queue(&options.queue, &group, &queue))
			return EXIT_FAILURE;
	} while (ret == -EIDRM && group);
	if (ret && ret != -EIDRM && ret != -EINTR && ret != -ECANCELED)
		return close_group(group, queue,
				   fail("%s (%" PRIu64 " received)", npuq_last_error(), received));
	if (received < options.count && options.count != UINT64_MAX)
		return close_group(group, queue,
				   fail("stopped after %" PRIu64 " of %" PRIu64 " messages",
					received, options.count));
	return close_group(group, queue, EXIT_SUCCESS);
}
