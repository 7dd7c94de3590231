/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What tests of groups share. A helper that cannot do its job aborts, which fails the test. */
#ifndef NPUQ_SELFTESTS_GROUP_HELPERS_H
#define NPUQ_SELFTESTS_GROUP_HELPERS_H

#include <errno.h>
#include <npuq.h>
#include <sys/types.h>

#include "helpers.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define MS ((int64_t)1000000)

/* For waits that should succeed. Only a failing test takes this long, even under emulation. */
#define PATIENCE_MS 20000
#define PATIENCE (PATIENCE_MS * MS)

_Noreturn void give_up(const char *file, int line, const char *what, long result);

/* For children and threads, where the harness's assertions do not work. */
#define require(condition) ((condition) ? (void)0 : give_up(__FILE__, __LINE__, #condition, 0))

/* The result of a call that must not give a negative errno. */
#define must(call)                                                       \
	({                                                               \
		long must_result = (call);                               \
		if (must_result < 0)                                     \
			give_up(__FILE__, __LINE__, #call, must_result); \
		must_result;                                             \
	})

#define OPTS(type, ...) (&(struct type){ .struct_size = sizeof(struct type), __VA_ARGS__ })

/* A name that no other test uses. end_test() removes the group of that name. */
const char *unique_group_name(void);

/* Makes a group, and names it in $NPUQ_GROUP for join_group() and the command. */
struct npuq_group *create_group(uint64_t size);
struct npuq_group *join_group(void);

/* With the fields of struct npuq_queue_opts, as in open_queue(group, "q", .depth = 4). */
#define open_queue(group, name, ...) \
	open_queue_with(group, name, OPTS(npuq_queue_opts, __VA_ARGS__))
struct npuq_queue *open_queue_with(struct npuq_group *group, const char *name,
				   const struct npuq_queue_opts *opts);

/*
 * For a fixture's teardown. Kills the children, closes the groups and queues that these helpers
 * opened, and removes the groups. To close one sooner, use the next two.
 */
void end_test(void);
void close_group(struct npuq_group *group);
void close_queue(struct npuq_queue *queue);

/* As logind does, to an embedded group in $NPUQ_DIR: the files that match @pattern, or with "" all. */
void delete_group_files(const char *name, const char *pattern);

/* Defines a fixture whose tests start with a new self->group of @size bytes. */
#define GROUP_FIXTURE(name, size)                 \
	FIXTURE(name)                             \
	{                                         \
		struct npuq_group *group;         \
	};                                        \
	FIXTURE_SETUP(name)                       \
	{                                         \
		self->group = create_group(size); \
	}                                         \
	FIXTURE_TEARDOWN(name)                    \
	{                                         \
		end_test();                       \
	}

/* The counts alone: the lists are null. */
struct npuq_status status_of(struct npuq_group *group);
struct npuq_queue_stats stats_of(struct npuq_queue *queue);
bool uses_module(struct npuq_group *group);

/* No mbuf is in use, and one of the group's whole size can be had. */
bool is_empty(struct npuq_group *group);

struct npuq_mbuf *new_mbuf(struct npuq_group *group, size_t size);

/* Bytes that follow from @seed. */
void fill_pattern(void *bytes, size_t size, uint64_t seed);
bool has_pattern(const void *bytes, size_t size, uint64_t seed);
struct npuq_mbuf *patterned_mbuf(struct npuq_group *group, size_t size, uint64_t seed);

/* Messages that start with a 64-bit number. Receiving one frees it. */
struct npuq_mbuf *numbered_mbuf(struct npuq_group *group, uint64_t number);
uint64_t number_in(struct npuq_mbuf *mbuf);
void send_number(struct npuq_group *group, struct npuq_queue *queue, uint64_t number);
uint64_t receive_number(struct npuq_queue *queue);

struct child {
	/* 0 in the child itself. */
	pid_t pid;
	int socket;
};

/* Like fork(). The child dies with its parent, and ends itself with _exit(). */
struct child fork_child(void);

/* Sync points, in either direction. Waiting aborts if the other side has gone. */
void tell(struct child child, uint64_t value);
uint64_t hear(struct child child);

/* For a child: says that it has got this far, and waits to be killed. */
_Noreturn void tell_and_stay(struct child child, uint64_t value);

/* Each returns once it has happened. The status is as a shell gives it. */
int wait_child(struct child child);
void kill_child(struct child child);
void stop_child(struct child child);
void resume_child(struct child child);
void wait_until_asleep(pid_t task);

/* With "." and "..". */
int count_entries(const char *folder);
#define count_descriptors(pid) (count_entries(textf("/proc/%d/fd", pid)) - 2)

/* Zeros that stay shared across fork. */
void *shared_memory(size_t size);

/* Everything is slow there, and its clock runs at a quarter speed. */
bool in_debug_guest(void);

/*
 * How long a search that takes @quick_ns in the quick slice may go on. A deep one is unlimited,
 * unless a guest or a sanitizer would make that hours.
 */
int64_t time_allowed(int64_t quick_ns);

int64_t now_ns(void);
void sleep_ns(int64_t ns);
bool polls_readable(int fd, int timeout_ms);

#define wait_until(condition)                                                     \
	for (int64_t deadline_ = now_ns() + PATIENCE; !(condition); sleep_ns(MS)) \
	require(now_ns() < deadline_ && "the wait for " #condition)

#endif
