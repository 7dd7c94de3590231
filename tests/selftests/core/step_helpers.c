// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <dlfcn.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/step_helpers.h"

#define LONGEST time_allowed(500 * MS)
#define MIN_POINTS 100
#define MAX_POINTS 50000
/* Long loops would otherwise take nearly all the time. */
#define MAX_VISITS 8
#define MAX_CODE_SIZE (64 * MIB)
/* A larger prime, so that its multiples visit each point once. */
#define STRIDE 1000003

/* Returns an errno. glibc's ptrace() may hand the kernel rubbish above the request's 32 bits. */
static int trace_me(void)
{
	return syscall(SYS_ptrace, (long)PTRACE_TRACEME, 0L, 0L, 0L) ? errno : 0;
}

bool can_trace(void)
{
	struct child child = fork_child();
	int error;

	if (!child.pid)
		_exit(trace_me());
	error = wait_child(child);
	/* No other failure may pass for a reason to skip. */
	require(!error || error == EPERM || error == ENOSYS);
	return !error;
}

void begin_steps(void)
{
	require(!trace_me());
	kill(getpid(), SIGSTOP);
}

void end_steps(void)
{
	kill(getpid(), SIGSTOP);
	abort();
}

int stop_signal(struct child child)
{
	int status;

	require(waitpid(child.pid, &status, 0) == child.pid && WIFSTOPPED(status));
	return WSTOPSIG(status);
}

/* The two only take turns, and waking another processor costs far more than a step. */
static void share_a_processor(struct child child)
{
	static pid_t last;
	cpu_set_t here;
	int processor;

	if (child.pid == last)
		return;
	last = child.pid;
	processor = must(sched_getcpu());
	CPU_ZERO(&here);
	CPU_SET(processor, &here);
	require(!sched_setaffinity(0, sizeof(here), &here));
	require(!sched_setaffinity(child.pid, sizeof(here), &here));
}

bool step(struct child child)
{
	share_a_processor(child);
	require(!ptrace(PTRACE_SINGLESTEP, child.pid, NULL, NULL));
	return stop_signal(child) == SIGTRAP;
}

void *next_instruction(struct child child)
{
	struct __ptrace_syscall_info info;

	require(ptrace(PTRACE_GET_SYSCALL_INFO, child.pid, sizeof(info), &info) > 0);
	return (void *)info.instruction_pointer;
}

/* False if the victim got to its end instead. */
static bool run_to_instruction(struct child child, void *instruction)
{
	long word = ptrace(PTRACE_PEEKTEXT, child.pid, instruction, NULL);
#ifdef __x86_64__
	long trap = (word & ~0xffL) | 0xcc;
#else
	/* Undefined, wherever instructions have four bytes. */
	long trap = word | 0xffffffffL;
#endif

	require(!ptrace(PTRACE_POKETEXT, child.pid, instruction, trap));
	require(!ptrace(PTRACE_CONT, child.pid, NULL, NULL));
	if (stop_signal(child) == SIGSTOP)
		return false;
	require(!ptrace(PTRACE_POKETEXT, child.pid, instruction, word));
#ifdef __x86_64__
	require(!ptrace(PTRACE_POKEUSER, child.pid, offsetof(struct user, regs.rip), instruction));
#endif
	return true;
}

bool run_to(struct child child, struct point point)
{
	for (unsigned int visit = 0; visit < point.earlier_visits; visit++)
		if (!run_to_instruction(child, point.instruction) || !step(child))
			return false;
	return run_to_instruction(child, point.instruction);
}

/* Lists the points in the library that the victim passes, as far as there is time. */
static size_t list_points(struct child child, struct point *list)
{
	uint8_t *visits = calloc(MAX_CODE_SIZE, 1);
	int64_t started = now_ns();
	Dl_info library, its;
	size_t count = 0;

	require(visits && dladdr(npuq_version(), &library));
	while ((count < MIN_POINTS || now_ns() - started < LONGEST) && step(child)) {
		char *instruction = next_instruction(child);
		size_t offset = instruction - (char *)library.dli_fbase;

		if (offset >= MAX_CODE_SIZE || visits[offset] == MAX_VISITS ||
		    !dladdr(instruction, &its) || its.dli_fbase != library.dli_fbase)
			continue;
		list[count] = (struct point){ instruction, visits[offset]++ };
		require(++count < MAX_POINTS);
	}
	free(visits);
	return count;
}

bool holds_after_any_kill(struct kill_scene *scene)
{
	static struct point points[MAX_POINTS];
	size_t count = list_points(scene->start(scene), points), reached = 0, round;
	int64_t started = now_ns();

	for (round = 0; round < count && now_ns() - started < LONGEST; round++) {
		size_t chosen = round * STRIDE % count;
		struct child child = scene->start(scene);

		reached += run_to(child, points[chosen]);
		kill_child(child);
		if (!scene->holds(scene)) {
			fprintf(stderr, "# at point %zu of %zu\n", chosen, count);
			return false;
		}
	}
	fprintf(stderr, "# killed at %zu of %zu points, in %zu tries\n", reached, count, round);
	/* A path may depend on the clock. */
	return reached && reached >= round / 2;
}
