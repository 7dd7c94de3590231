// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* npuq trace record. */
#include <errno.h>
#include <spawn.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "trace.h"

/* How often it looks whether the command has ended. */
#define SLICE_NS 20000000

struct recorder {
	const char *group_name;
	struct npuq_group_opts group;
	struct npuq_tracer_opts tracer;
	const char *out;
	int64_t duration_ns;
	bool json;
	char **command;

	/* 0 unless the command is running. */
	pid_t child;
	int child_status;
};

/* Finding out afterwards would waste the recording. */
static int check_output(const char *path)
{
	struct npuq_file *file;
	struct stat existing;
	bool exists = !stat(path, &existing);

	if (exists && S_ISDIR(existing.st_mode))
		return fail("cannot write %s: %s", path, strerror(EISDIR));
	if (is_stdout(path) || (exists && !S_ISREG(existing.st_mode)))
		return EXIT_SUCCESS;
	if (npuq_file_create(path, NPUQ_FILE_REPLACE, &file))
		return fail_library();
	npuq_file_discard(file);
	return EXIT_SUCCESS;
}

static int start_command(struct recorder *recorder)
{
	int error;

	if (recorder->group_name && setenv("NPUQ_GROUP", recorder->group_name, 1))
		return fail("out of memory");
	error = posix_spawnp(&recorder->child, recorder->command[0], NULL, NULL, recorder->command,
			     environ);
	return error ? fail("cannot run %s: %s", recorder->command[0], strerror(error)) :
		       EXIT_SUCCESS;
}

static void reap_command(struct recorder *recorder, int flags)
{
	if (recorder->child && waitpid(recorder->child, &recorder->child_status, flags))
		recorder->child = 0;
}

/* However it ends, what it has is worth keeping. */
static void record(struct recorder *recorder, struct npuq_tracer *tracer)
{
	int64_t start = monotonic_ns(), left = recorder->duration_ns;
	int ret;

	do {
		ret = npuq_tracer_run(tracer, left < SLICE_NS ? left : SLICE_NS);
		left = recorder->duration_ns - (monotonic_ns() - start);
		reap_command(recorder, WNOHANG);
	} while (!ret && left > 0 && (recorder->child || !recorder->command));
	if (ret == -ENOSPC)
		fprintf(stderr, "npuq: warning: stopped early: %s; see --max-spans\n",
			npuq_last_error());
	if (ret == -EIDRM)
		fputs("npuq: warning: stopped early: the group was removed\n", stderr);
}

static int trace_group(struct recorder *recorder, struct npuq_group *group,
		       struct npuq_trace **trace)
{
	struct npuq_tracer *tracer;

	if (npuq_tracer_start(group, &recorder->tracer, &tracer))
		return fail_library();
	if (recorder->command && start_command(recorder)) {
		npuq_tracer_stop(tracer, NULL);
		return EXIT_FAILURE;
	}
	if (!recorder->command && isatty(STDERR_FILENO))
		fputs("Tracing; Ctrl-C stops.\n", stderr);
	record(recorder, tracer);
	return npuq_tracer_stop(tracer, trace) ? fail_library() : EXIT_SUCCESS;
}

int trace_record(int argc, char **argv)
{
	struct recorder recorder = { .tracer.struct_size = sizeof(recorder.tracer),
				     .group.struct_size = sizeof(recorder.group),
				     .out = "trace.json",
				     .duration_ns = INT64_MAX };
	struct argument_list command = {};
	struct npuq_trace *trace = NULL;
	struct npuq_group *group;
	int status;
	const struct command_option known[] = {
		TEXT_OPTION(&recorder.out, "out", 'o', "FILE",
			    "Where the trace goes; default trace.json"),
		TIME_OPTION(&recorder.duration_ns, "duration", 'd', "Stop after this long"),
		NUMBER_OPTION(&recorder.tracer.max_spans, 1, 1U << 30, "max-spans", 0, "N",
			      "Stop once it has this many; default 1M"),
		GROUP_OPTION(&recorder.group_name),
		GROUP_SETTINGS(&recorder.group),
		JSON_OPTION(&recorder.json, "Print the figures as JSON"),
		ARGUMENT_LIST(&command, NULL),
		{},
	};

	parse_command_line(
		argc, argv, known, "[-- COMMAND...]",
		"Record what a group's members do, until a signal or the end of COMMAND. With COMMAND, a missing group is created.");
	recorder.command = command.texts;
	recorder.group.flags = NPUQ_OPEN_OBSERVER | (recorder.command ? 0 : NPUQ_OPEN_EXISTING);
	if (check_output(recorder.out))
		return EXIT_FAILURE;
	if (npuq_group_open(recorder.group_name, &recorder.group, &group))
		return fail_library();
	cancel_on_signal(group);
	status = close_group(group, NULL, trace_group(&recorder, group, &trace));
	if (status)
		return status;
	status = report_trace(trace, recorder.out, recorder.json);
	fflush(stdout);
	if (!recorder.command || was_signalled())
		return status;
	reap_command(&recorder, 0);
	return recorder.child_status ? fail("%s failed", recorder.command[0]) : status;
}
