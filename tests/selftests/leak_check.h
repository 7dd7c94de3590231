/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The harness ends each test with _exit(), which skips the leak checker. Builds with
 * AddressSanitizer include this ahead of every test to put the check back. Children that a test
 * forks itself are not checked: they often end on purpose with things in hand.
 */
#ifndef NPUQ_SELFTESTS_LEAK_CHECK_H
#define NPUQ_SELFTESTS_LEAK_CHECK_H

#include <sanitizer/lsan_interface.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static inline _Noreturn void exit_checking_leaks(int status, const char *caller)
{
	int in_harness = !strcmp(caller, "__run_test") || strstr(caller, "wrapper_") == caller;

	/* The checker uses ptrace, which a process that has changed user refuses. */
	if (in_harness && !status && prctl(PR_GET_DUMPABLE) == 1)
		__lsan_do_leak_check();
	_exit(status);
}

#define _exit(status) exit_checking_leaks(status, __func__)

#endif
