// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* npuq run. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <link.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "collect.h"

/* Found through the run path, as the UCX transport is. */
#define PRELOAD_NAME "libnpuq-run.so.1"
#define GROUP_PREFIX "npuq-run."
#define RETRY_MS 1000
#define FIRST_SIZE (256 << 20)
#define SMALLEST_SIZE (4 << 20)

/* As env and the shells have them. */
#define EXIT_OWN_FAILURE 125
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127
#define EXIT_SIGNAL_BASE 128

struct supervisor {
	struct argument_list program;
	struct npuq_collect_opts collect;
	struct npuq_group_opts group_opts;
	bool no_copy;

	char group_name[NPUQ_GROUP_NAME_SIZE];
	struct npuq_group *group;
	char last_failure[1024];
	pid_t child;
	int signal_fd;
	/* As they were given to us, and as the program gets them. */
	sigset_t given_mask;
	struct sigaction given_child_action;
};

static int prepend(const char *variable, const char *item)
{
	const char *rest = getenv(variable) ?: "";
	char *value;
	int ret;

	if (asprintf(&value, "%s%s%s", item, *rest ? ":" : "", rest) < 0)
		return -1;
	ret = setenv(variable, value, true);
	free(value);
	return ret;
}

static int find_preload(char path[PATH_MAX])
{
	void *library = dlopen(PRELOAD_NAME, RTLD_LAZY);
	struct link_map *map;
	int fd;

	if (!library || dlinfo(library, RTLD_DI_LINKMAP, &map))
		return fail("%s", dlerror());
	if (!realpath(map->l_name, path))
		return fail("cannot find %s: %m", map->l_name);
	if (!strpbrk(path, " :"))
		return EXIT_SUCCESS;
	/* $LD_PRELOAD is split at these, and has no quoting. */
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return fail("cannot open %s: %m", path);
	snprintf(path, PATH_MAX, "/proc/%d/fd/%d", getpid(), fd);
	return EXIT_SUCCESS;
}

static int set_environment(const struct supervisor *run)
{
	char preload[PATH_MAX];

	if (find_preload(preload))
		return EXIT_FAILURE;
	/* A program with AddressSanitizer would otherwise refuse to start after any preload. */
	if (prepend("LD_PRELOAD", preload) || prepend("ASAN_OPTIONS", "verify_asan_link_order=0") ||
	    setenv(NPUQ_RUN_GROUP, run->group_name, true) ||
	    (run->no_copy ? setenv(NPUQ_RUN_NO_COPY, "1", true) : unsetenv(NPUQ_RUN_NO_COPY)))
		return fail("cannot set the environment: %m");
	return EXIT_SUCCESS;
}

/* Removes a group that nobody else is in, unless it has records. */
static void remove_if_abandoned(const char *name)
{
	struct npuq_group_opts existing = { sizeof(existing),
					    NPUQ_OPEN_EXISTING | NPUQ_OPEN_OBSERVER };
	struct npuq_status *status;
	struct npuq_group *group;

	if (npuq_group_open(name, &existing, &group))
		return;
	if (!npuq_group_status(group, &status)) {
		bool is_alone = !status->members || !status->members->next;

		if (is_alone && status->records_pending)
			fail("an earlier run left records: npuq collect --once --group %s", name);
		else if (is_alone)
			npuq_group_remove(name);
		npuq_status_free(status);
	}
	npuq_group_close(group);
}

/* A run that is killed cannot remove its own. */
static void remove_abandoned_groups(void)
{
	struct npuq_group_entry *list;

	if (npuq_group_list(&list))
		return;
	for (const struct npuq_group_entry *each = list; each; each = each->next)
		if (each->uid == geteuid() &&
		    !strncmp(each->name, GROUP_PREFIX, strlen(GROUP_PREFIX)))
			remove_if_abandoned(each->name);
	npuq_group_list_free(list);
}

/* One of its own, so that it takes neither records nor memory from a pipeline or another run. */
static int create_group(struct supervisor *run)
{
	struct npuq_group_opts opts = run->group_opts;
	uint32_t number;
	int ret;

	/* Containers may share groups and process ids. */
	if (getrandom(&number, sizeof(number), 0) < 0)
		return fail("cannot name a group: %m");
	snprintf(run->group_name, sizeof(run->group_name), GROUP_PREFIX "%d.%08" PRIx32, getpid(),
		 number);
	remove_abandoned_groups();
	opts.size = opts.size ?: FIRST_SIZE;
	/* A container's /dev/shm is often small. */
	while ((ret = npuq_group_open(run->group_name, &opts, &run->group)) == -ENOSPC &&
	       !run->group_opts.size && opts.size > SMALLEST_SIZE)
		opts.size /= 2;
	return ret ? fail_library() : EXIT_SUCCESS;
}

/* All but those of job control, which the terminal sends to both processes. */
static int catch_signals(struct supervisor *run)
{
	sigset_t caught;

	sigfillset(&caught);
	sigdelset(&caught, SIGTSTP);
	sigdelset(&caught, SIGTTIN);
	sigdelset(&caught, SIGTTOU);
	sigprocmask(SIG_BLOCK, &caught, &run->given_mask);
	/* If it were ignored, the exit status would be lost. */
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, &run->given_child_action);
	run->signal_fd = signalfd(-1, &caught, SFD_CLOEXEC | SFD_NONBLOCK);
	return run->signal_fd < 0 ? fail("cannot catch signals: %m") : EXIT_SUCCESS;
}

static _Noreturn void become_program(const struct supervisor *run, pid_t parent, int error_fd)
{
	int error;

	/* SIGKILL cannot be passed on in any other way. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent)
		_exit(EXIT_OWN_FAILURE);
	sigaction(SIGCHLD, &run->given_child_action, NULL);
	sigprocmask(SIG_SETMASK, &run->given_mask, NULL);
	execvp(run->program.texts[0], run->program.texts);
	error = errno;
	_exit(write(error_fd, &error, sizeof(error)) < 0 ? EXIT_OWN_FAILURE : EXIT_CANNOT_RUN);
}

static int start_program(struct supervisor *run)
{
	pid_t parent = getpid();
	int ends[2], error = 0;

	if (pipe2(ends, O_CLOEXEC)) {
		fail("cannot make a pipe: %m");
		return EXIT_OWN_FAILURE;
	}
	run->child = fork();
	if (!run->child)
		become_program(run, parent, ends[1]);
	if (run->child < 0)
		error = errno;
	close(ends[1]);
	if (read(ends[0], &error, sizeof(error)) > 0)
		waitpid(run->child, NULL, 0);
	close(ends[0]);
	if (!error)
		return EXIT_SUCCESS;
	fail("cannot run %s: %s", run->program.texts[0], strerror(error));
	return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

/* The program has what the terminal sent already, but for a hangup, which only a leader gets. */
static bool is_for_program(const struct supervisor *run, const struct signalfd_siginfo *info)
{
	if (info->ssi_code == SI_KERNEL)
		return info->ssi_signo == SIGHUP && getsid(0) == getpid();
	return info->ssi_signo != SIGCHLD && (pid_t)info->ssi_pid != run->child &&
	       (pid_t)info->ssi_pid != getpid();
}

static void pass_on_signals(const struct supervisor *run)
{
	struct signalfd_siginfo info;

	while (read(run->signal_fd, &info, sizeof(info)) > 0)
		if (is_for_program(run, &info))
			kill(run->child, (int)info.ssi_signo);
}

/* Whether all was written. Each record may come twice, since the first retry comes at once. */
static bool collect_pending(struct supervisor *run)
{
	bool failed = false;

	for (int left = 2 * NPUQ_MAX_RECORDS; left; left--) {
		struct npuq_collected *collected;
		int ret = npuq_collect(run->group, &run->collect, 0, &collected);

		if (ret == -EAGAIN)
			return !failed;
		if (ret == -EIDRM)
			break;
		if (ret) {
			report_collect_failure(run->last_failure, sizeof(run->last_failure));
			failed = true;
			continue;
		}
		/* The standard output is the program's. */
		fputs("npuq: wrote ", stderr);
		print_collected(stderr, collected);
		npuq_collected_free(collected);
	}
	return false;
}

/* Returns the program's wait status. */
static int supervise(struct supervisor *run)
{
	struct pollfd fds[] = { { run->signal_fd, POLLIN },
				{ npuq_record_fd(run->group), POLLIN } };
	int status;

	while (waitpid(run->child, &status, WNOHANG) != run->child) {
		/* After a failure the descriptor may stay readable, or miss the retry. */
		bool all_written = collect_pending(run) && fds[1].fd >= 0;

		poll(fds, all_written ? 2 : 1, *run->last_failure || !all_written ? RETRY_MS : -1);
		pass_on_signals(run);
	}
	return status;
}

/* Whether records are left, for which the group must stay. */
static bool collect_remains(struct supervisor *run)
{
	struct npuq_status *status = NULL;
	bool saw_ascendcl = false, are_left;

	/* Reading the status makes the records of a death that nobody has noticed yet. */
	if (!npuq_group_status(run->group, &status))
		npuq_status_free(status);
	collect_pending(run);
	if (npuq_group_status(run->group, &status))
		return fail_library();
	for (const struct npuq_queue_status *queue = status->queues; queue; queue = queue->next)
		saw_ascendcl |= !strcmp(queue->name, NPUQ_RUN_SIGN);
	if (!saw_ascendcl)
		fail("never saw AscendCL at work in %s, so nothing was watched; ascendcl.md says which programs cannot be entered",
		     run->program.texts[0]);
	if (status->records_dropped)
		fail("%" PRIu64 " records were dropped, since %d were pending",
		     status->records_dropped, NPUQ_MAX_RECORDS);
	are_left = status->records_pending;
	if (are_left)
		fail("some records are not written: npuq collect --once --group %s --out DIR",
		     run->group_name);
	npuq_status_free(status);
	return are_left;
}

/* A shell stops a script only if the command died of the interrupt. Process 1 cannot do so. */
static int end_as(int status)
{
	sigset_t only;

	if (WIFEXITED(status))
		return WEXITSTATUS(status);
	/* Our core would take the place of the program's. */
	prctl(PR_SET_DUMPABLE, 0);
	signal(WTERMSIG(status), SIG_DFL);
	sigemptyset(&only);
	sigaddset(&only, WTERMSIG(status));
	sigprocmask(SIG_UNBLOCK, &only, NULL);
	raise(WTERMSIG(status));
	return EXIT_SIGNAL_BASE + WTERMSIG(status);
}

int run_watched(int argc, char **argv)
{
	struct supervisor run = { .collect.struct_size = sizeof(run.collect),
				  .group_opts = { sizeof(run.group_opts), NPUQ_OPEN_NEW } };
	int failure, status = 0;
	const struct command_option known[] = {
		COLLECT_OPTIONS(&run.collect),
		NUMBER_OPTION(&run.group_opts.size, 1, UINT64_MAX, "size", 0, "BYTES",
			      "Shared memory for inputs and records; default 256M, or what fits"),
		FLAG_OPTION(
			&run.no_copy, "no-copy", 0,
			"Do not copy a model's inputs before each execution; a kill then loses them"),
		ARGUMENT_LIST(&run.program, "give a PROGRAM"),
		{},
	};

	parse_command_line(
		argc, argv, known, "-- PROGRAM [ARGUMENT...]",
		"Run an unmodified AscendCL program, and write a dump for each device fault, or if it dies inside a model. Signals and the exit status are passed on.");
	if (catch_signals(&run) || create_group(&run))
		return EXIT_OWN_FAILURE;
	failure = set_environment(&run) ? EXIT_OWN_FAILURE : start_program(&run);
	if (!failure)
		status = supervise(&run);
	if (failure || !collect_remains(&run))
		npuq_group_remove(run.group_name);
	npuq_group_close(run.group);
	return failure ?: end_as(status);
}
