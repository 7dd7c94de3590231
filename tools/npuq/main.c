// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stdio.h>
#include <string.h>

#include "command.h"

static const struct command commands[] = {
	{ "group", "Create, list or remove groups", run_group },
	{ "queue", "Create or remove a queue", run_queue },
	{ "send", "Send files as messages", run_send },
	{ "recv", "Receive messages as files", run_recv },
	{ "route", "Forward messages between queues", run_route },
	{ "channel", "Carry queues between hosts", run_channel },
	{ "status", "Show queues, members, and who holds what", run_status },
	{ "top", "Watch rates, depths, memory and links", run_top },
	{ "trace", "Record a timeline, and time each operator", run_trace },
	{ "trigger", "Record what a live process is working on", run_trigger },
	{ "run", "Run an unmodified AscendCL program, and dump its faults", run_watched },
	{ "collect", "Write exception records as dumps", run_collect },
	{ "config", "Check dump settings, or apply them to a running group", run_config },
	{ "dbg", "Build and show a model's debug info", run_dbg },
	{ "dump", "Show, export and compare dump files", run_dump },
	{},
};

static void print_notice(enum npuq_log_level level, const char *message)
{
	fprintf(stderr, "npuq: %s%s\n", level == NPUQ_LOG_WARNING ? "warning: " : "", message);
}

int main(int argc, char **argv)
{
	int status;

	if (argc == 2 && !strcmp(argv[1], "--version")) {
		printf("npuq %s\n", npuq_version());
		return EXIT_SUCCESS;
	}
	/* Before the command, as after it. */
	if (argc > 2 && (!strcmp(argv[1], "-g") || !strcmp(argv[1], "--group"))) {
		if (setenv("NPUQ_GROUP", argv[2], true))
			return fail("cannot choose the group: %m");
		argc -= 2;
		argv += 2;
	}
	argp_err_exit_status = EXIT_USAGE;
	npuq_set_log(print_notice);
	argv[0] = "npuq";
	status = run_command(commands, "Zero-copy queues and exception dumps for NPU pipelines.",
			     argc, argv);
	if (fflush(stdout) || ferror(stdout))
		return fail("cannot write the output: %m");
	return status;
}
