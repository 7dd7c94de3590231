// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <dirent.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "queue/group_helpers.h"

#define MAX_KEPT 1024

/* What end_test() cleans up. A null or 0 entry is vacant. */
static const char *names[MAX_KEPT];
static struct npuq_group *groups[MAX_KEPT];
static struct npuq_queue *queues[MAX_KEPT];
static pid_t children[MAX_KEPT];

#define replace(list, old, new)                   \
	do {                                      \
		int at = 0;                       \
		while ((list)[at] != (old))       \
			require(++at < MAX_KEPT); \
		(list)[at] = (new);               \
	} while (0)

void give_up(const char *file, int line, const char *what, long result)
{
	fprintf(stderr, "# %s:%d: failed: %s\n", file, line, what);
	if (result)
		fprintf(stderr, "# %s: %s\n", strerrorname_np(-result), npuq_last_error());
	abort();
}

const char *unique_group_name(void)
{
	const char *name = textf("selftest-%d-%llx", getpid(), (long long)now_ns());

	replace(names, NULL, name);
	return name;
}

static struct npuq_group *open_group(const struct npuq_group_opts *opts)
{
	struct npuq_group *group;

	must(npuq_group_open(NULL, opts, &group));
	replace(groups, NULL, group);
	return group;
}

struct npuq_group *create_group(uint64_t size)
{
	setenv("NPUQ_GROUP", unique_group_name(), 1);
	return open_group(OPTS(npuq_group_opts, .flags = NPUQ_OPEN_NEW, .size = size));
}

struct npuq_group *join_group(void)
{
	return open_group(OPTS(npuq_group_opts, .flags = NPUQ_OPEN_EXISTING));
}

struct npuq_queue *open_queue_with(struct npuq_group *group, const char *name,
				   const struct npuq_queue_opts *opts)
{
	struct npuq_queue *queue;

	must(npuq_queue_open(group, name, opts, &queue));
	replace(queues, NULL, queue);
	return queue;
}

void close_group(struct npuq_group *group)
{
	replace(groups, group, NULL);
	npuq_group_close(group);
}

void close_queue(struct npuq_queue *queue)
{
	replace(queues, queue, NULL);
	npuq_queue_close(queue);
}

void end_test(void)
{
	for (int i = 0; i < MAX_KEPT; i++) {
		if (children[i] && !kill(children[i], SIGKILL))
			waitpid(children[i], NULL, 0);
		children[i] = 0;
		if (queues[i])
			close_queue(queues[i]);
	}
	for (int i = 0; i < MAX_KEPT; i++) {
		if (groups[i])
			close_group(groups[i]);
		if (names[i])
			npuq_group_remove(names[i]);
		names[i] = NULL;
	}
}

struct npuq_status status_of(struct npuq_group *group)
{
	struct npuq_status *status, counts;

	must(npuq_group_status(group, &status));
	counts = *status;
	counts.members = NULL;
	counts.queues = NULL;
	npuq_status_free(status);
	return counts;
}

struct npuq_queue_stats stats_of(struct npuq_queue *queue)
{
	struct npuq_queue_stats stats = { .struct_size = sizeof(stats) };

	must(npuq_queue_stats(queue, &stats));
	return stats;
}

bool uses_module(struct npuq_group *group)
{
	return !strcmp(status_of(group).backend, "kernel");
}

bool is_empty(struct npuq_group *group)
{
	struct npuq_status status = status_of(group);
	struct npuq_mbuf *whole;

	if (status.mbufs_in_use || status.bytes_in_use) {
		fprintf(stderr, "# %llu mbufs and %llu bytes are in use\n",
			(unsigned long long)status.mbufs_in_use,
			(unsigned long long)status.bytes_in_use);
		return false;
	}
	if (npuq_mbuf_alloc(group, status.size, 0, &whole)) {
		fprintf(stderr, "# %s\n", npuq_last_error());
		return false;
	}
	npuq_mbuf_free(whole);
	return true;
}

struct npuq_mbuf *new_mbuf(struct npuq_group *group, size_t size)
{
	struct npuq_mbuf *mbuf;

	must(npuq_mbuf_alloc(group, size, PATIENCE, &mbuf));
	return mbuf;
}

void fill_pattern(void *bytes, size_t size, uint64_t seed)
{
	for (size_t at = 0; at < size; at += sizeof(seed)) {
		uint64_t word = next_random(&seed);

		memcpy((char *)bytes + at, &word,
		       size - at < sizeof(word) ? size - at : sizeof(word));
	}
}

bool has_pattern(const void *bytes, size_t size, uint64_t seed)
{
	char *expected = malloc(size + 1);
	bool same;

	require(expected);
	fill_pattern(expected, size, seed);
	same = bytes && !memcmp(bytes, expected, size);
	free(expected);
	return same;
}

struct npuq_mbuf *patterned_mbuf(struct npuq_group *group, size_t size, uint64_t seed)
{
	struct npuq_mbuf *mbuf = new_mbuf(group, size);

	fill_pattern(npuq_mbuf_data(mbuf), size, seed);
	return mbuf;
}

struct npuq_mbuf *numbered_mbuf(struct npuq_group *group, uint64_t number)
{
	struct npuq_mbuf *mbuf = new_mbuf(group, sizeof(number));

	*(uint64_t *)npuq_mbuf_data(mbuf) = number;
	return mbuf;
}

uint64_t number_in(struct npuq_mbuf *mbuf)
{
	require(npuq_mbuf_length(mbuf) >= sizeof(uint64_t));
	return *(uint64_t *)npuq_mbuf_data(mbuf);
}

void send_number(struct npuq_group *group, struct npuq_queue *queue, uint64_t number)
{
	must(npuq_enqueue(queue, numbered_mbuf(group, number), PATIENCE));
}

uint64_t receive_number(struct npuq_queue *queue)
{
	struct npuq_mbuf *mbuf;
	uint64_t number;

	must(npuq_dequeue(queue, PATIENCE, &mbuf));
	number = number_in(mbuf);
	npuq_mbuf_free(mbuf);
	return number;
}

struct child fork_child(void)
{
	int ends[2];
	pid_t pid;

	require(!socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends));
	pid = fork();
	require(pid >= 0);
	close(ends[!!pid]);
	if (pid)
		replace(children, 0, pid);
	else
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	return (struct child){ .pid = pid, .socket = ends[!pid] };
}

void tell(struct child child, uint64_t value)
{
	require(send(child.socket, &value, sizeof(value), MSG_NOSIGNAL) == sizeof(value));
}

uint64_t hear(struct child child)
{
	uint64_t value;

	require(TEMP_FAILURE_RETRY(read(child.socket, &value, sizeof(value))) == sizeof(value));
	return value;
}

void tell_and_stay(struct child child, uint64_t value)
{
	tell(child, value);
	for (;;)
		pause();
}

int wait_child(struct child child)
{
	int status;

	require(TEMP_FAILURE_RETRY(waitpid(child.pid, &status, 0)) == child.pid);
	replace(children, child.pid, 0);
	close(child.socket);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

void kill_child(struct child child)
{
	kill(child.pid, SIGKILL);
	require(wait_child(child) == 128 + SIGKILL);
}

void stop_child(struct child child)
{
	int status;

	kill(child.pid, SIGSTOP);
	require(waitpid(child.pid, &status, WUNTRACED) == child.pid && WIFSTOPPED(status));
}

void resume_child(struct child child)
{
	require(!kill(child.pid, SIGCONT));
}

static bool is_asleep(const char *stat_path)
{
	FILE *file = fopen(stat_path, "re");
	char state;

	require(file && fscanf(file, "%*[^)]) %c", &state) == 1);
	fclose(file);
	return state == 'S';
}

void wait_until_asleep(pid_t task)
{
	const char *path = textf("/proc/%d/stat", task);
	int64_t deadline = now_ns() + PATIENCE;

	/* One look could catch a brief sleep on the way to the real one. */
	for (int looks = 0; looks < 3; looks = is_asleep(path) ? looks + 1 : 0) {
		require(now_ns() < deadline);
		sleep_ns(5 * MS);
	}
}

int count_entries(const char *folder)
{
	DIR *listing = opendir(folder);
	int count = 0;

	require(listing);
	while (readdir(listing))
		count++;
	closedir(listing);
	return count;
}

void *shared_memory(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	require(memory != MAP_FAILED);
	return memory;
}

bool in_debug_guest(void)
{
	return !strcmp(getenv("NPUQ_GUEST") ?: "", "debug");
}

int64_t time_allowed(int64_t quick_ns)
{
#ifdef __SANITIZE_ADDRESS__
	bool slow = true;
#else
	bool slow = getenv("NPUQ_GUEST");
#endif

	if (!is_deep())
		return quick_ns;
	if (in_debug_guest())
		return 3 * quick_ns;
	return slow ? 10 * quick_ns : INT64_MAX;
}

int64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 * MS + now.tv_nsec;
}

void sleep_ns(int64_t ns)
{
	nanosleep(&(struct timespec){ ns / (1000 * MS), ns % (1000 * MS) }, NULL);
}

bool polls_readable(int fd, int timeout_ms)
{
	struct pollfd wanted = { .fd = fd, .events = POLLIN };

	return poll(&wanted, 1, timeout_ms) == 1 && (wanted.revents & POLLIN);
}

void delete_group_files(const char *name, const char *pattern)
{
	const char *script = "rm -r \"$NPUQ_DIR/$0\"/$1";

	require(!run_program((const char *const[]){ "sh", "-c", script, name, pattern, NULL })
			 .status);
}
