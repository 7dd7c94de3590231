// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/step_helpers.h"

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
