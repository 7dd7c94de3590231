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

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct recorder *recorder = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &recorder->group_name;
		state->child_inputs[1] = &recorder->group;
		state->child_inputs[2] = &recorder->json;
		return 0;
	case 'o':
		recorder->out = arg;
		return 0;
	case 'd':
		recorder->duration_ns = parse_duration(state, arg);
		return 0;
	case OPTION_OWN:
		recorder->tracer.max_spans = parse_number(state, arg, 1, 1U << 30);
		return 0;
	case ARGP_KEY_ARGS:
		recorder->command = state->argv + state->next;
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

/* Finding out afterwards would waste the recording. */
static int check_output(const char *path)
{
	struct npuq_file *file;
	struct stat existing;
	bool exists = !stat(path, &existing);

	if (exists && S_ISDIR(existing.st_mode))
		return fail("cannot write %s: %s", path, strerror(EISDIR));
	if (!strcmp(path, "-") || (exists && !S_ISREG(existing.st_mode)))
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
	static const struct argp_option known[] = {
		{ "out", 'o', "FILE", 0, "Where the trace goes; default trace.json" },
		{ "duration", 'd', "TIME", 0, "Stop after this long" },
		{ "max-spans", OPTION_OWN, "N", 0, "Stop once it has this many; default 1M" },
		{},
	};
	const struct argp_child children[] = { { &group_name_argp },
					       { &group_settings_argp },
					       { JSON_ARGP("Print the figures as JSON") },
					       {} };
	const struct argp argp = {
		known, parse_option, "[-- COMMAND...]",
		"Record what a group's members do, until a signal or the end of COMMAND. With COMMAND, a missing group is created.",
		children
	};
	struct recorder recorder = { .tracer.struct_size = sizeof(recorder.tracer),
				     .out = "trace.json",
				     .duration_ns = INT64_MAX };
	struct npuq_trace *trace = NULL;
	struct npuq_group *group;
	int status;

	argp_parse(&argp, argc, argv, 0, NULL, &recorder);
	recorder.group.flags = recorder.command ? 0 : NPUQ_OPEN_EXISTING;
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
