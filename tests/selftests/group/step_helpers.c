// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <signal.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "step_helpers.h"

bool can_trace(void)
{
	struct child child = fork_child();

	if (!child.pid)
		_exit(!!ptrace(PTRACE_TRACEME, 0, NULL, NULL));
	return !wait_child(child);
}

void begin_steps(void)
{
	require(!ptrace(PTRACE_TRACEME, 0, NULL, NULL));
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

bool step(struct child child)
{
	require(!ptrace(PTRACE_SINGLESTEP, child.pid, NULL, NULL));
	return stop_signal(child) == SIGTRAP;
}
