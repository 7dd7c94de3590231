// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The whole of "npuq send" and "npuq recv", from one folder to another, and of "npuq status". No
 * contender syncs, so all leave their files in the page cache. The group exists beforehand.
 */
#include <err.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include <npuq.h>

#include "bench.h"

#define GROUP "command-bench"
#define QUEUES 4096
/* As recv names its files, so that one check serves every contender. */
#define FILE_NAME "%s/%012u.bin"

struct set {
	const char *name, *title;
	unsigned int count;
	size_t size;
};

/* For the shell, in the folder of the files. $1 is their number. */
static const char send_and_recv[] =
	"npuq recv files --count $1 --out ../out & npuq send files * && wait $!";
static const char tar_pipe[] = "tar -cf - . | tar -xmf - -C ../out";
static const char copy[] = "cp -r . ../out";

struct report {
	const char *script;
	/* What it prints once for each queue. */
	const char *mark;
};

static void must(int ret)
{
	if (ret)
		errx(1, "%s", npuq_last_error());
}

/* Returns the seconds that it took. */
static double run_shell(const char *script, unsigned int argument)
{
	uint64_t start = bench_now_ns();
	char number[16];
	int status;
	pid_t pid;

	snprintf(number, sizeof(number), "%u", argument);
	if (posix_spawnp(&pid, "sh", NULL, NULL,
			 (char *const[]){ "sh", "-c", (char *)script, "sh", number, NULL },
			 environ) ||
	    waitpid(pid, &status, 0) != pid || status)
		errx(1, "failed: %s", script);
	return bench_seconds_since(start);
}

static uint64_t word_at(unsigned int file, size_t index)
{
	return ((uint64_t)file << 32 | index) * 0x9e3779b97f4a7c15;
}

static void write_files(const struct set *set)
{
	uint64_t *words = malloc(set->size);
	char path[PATH_MAX];

	if (!words)
		err(1, "malloc");
	for (unsigned int file = 1; file <= set->count; file++) {
		for (size_t i = 0; i < set->size / sizeof(*words); i++)
			words[i] = word_at(file, i);
		snprintf(path, sizeof(path), FILE_NAME, ".", file);
		must(npuq_file_save(path, 0, words, set->size));
	}
	free(words);
}

static void check_files(const struct set *set)
{
	char path[PATH_MAX];

	for (unsigned int file = 1; file <= set->count; file++) {
		struct npuq_bytes bytes;
		uint64_t wrong;

		snprintf(path, sizeof(path), FILE_NAME, "../out", file);
		must(npuq_file_map(path, &bytes));
		wrong = bytes.size ^ set->size;
		for (size_t i = 0; i < bytes.size / sizeof(wrong); i++)
			wrong |= ((const uint64_t *)bytes.data)[i] ^ word_at(file, i);
		if (wrong)
			errx(1, "%s is wrong", path);
		npuq_file_unmap(&bytes);
	}
}

static double move_files(const struct bench_row *row, const struct bench_contender *self)
{
	const struct set *set = row->data;
	double seconds;

	bench_make_folders("../out");
	seconds = run_shell(self->data, set->count);
	check_files(set);
	run_shell("rm -r ../out", 0);
	return set->count / seconds;
}

static void run_set(struct set set)
{
	if (!bench_wants_row(set.name))
		return;
	bench_make_folders(set.name);
	if (chdir(set.name))
		err(1, "%s", set.name);
	write_files(&set);
	run_shell("sync -f .", 0);
	bench_run(&(const struct bench_row){ set.name, set.title, "files/s", .target = 2,
					     .data = &set,
					     .contenders = { { "npuq", move_files, send_and_recv },
							     { "tar-pipe", move_files, tar_pipe },
							     { "cp", move_files, copy } } });
	if (chdir(".."))
		err(1, "..");
}

static double time_status(const struct bench_row *row, const struct bench_contender *self)
{
	const struct report *report = self->data;
	double seconds = run_shell(report->script, 0);
	char script[128];

	snprintf(script, sizeof(script), "test $(grep -c '%s' status.txt) = $1", report->mark);
	run_shell(script, QUEUES);
	return seconds * 1e3;
}

/* Each queue has a message and no consumer, so each gets words too. */
static void run_status(void)
{
	static const struct report text = { "npuq status -g many >status.txt", "no consumer" };
	static const struct report json = { "npuq status -g many --json >status.txt",
					    "no consumer" };
	static const struct report metrics = { "npuq status -g many --prometheus >status.txt",
					       "^npuq_queue_length.* 1$" };
	struct npuq_group *group;

	if (!bench_wants_row("status"))
		return;
	must(npuq_group_open("many", NULL, &group));
	for (unsigned int number = 0; number < QUEUES; number++) {
		struct npuq_queue *queue;
		struct npuq_mbuf *mbuf;
		char name[32];

		snprintf(name, sizeof(name), "camera-%u.frames", number);
		must(npuq_queue_open(group, name, NULL, &queue));
		must(npuq_mbuf_alloc(group, 1024, 0, &mbuf));
		must(npuq_enqueue(queue, mbuf, 0));
		npuq_queue_close(queue);
	}
	bench_run(&(const struct bench_row){
		"status", "npuq status with 4,096 queues", "ms", .lower_is_better = true,
		.contenders = { { "text", time_status, &text },
				{ "json", time_status, &json, .aside = true },
				{ "prometheus", time_status, &metrics, .aside = true } } });
	npuq_group_close(group);
	must(npuq_group_remove("many"));
}

int main(int argc, char **argv)
{
	const char *scratch = getenv("TMPDIR") ?: "/tmp";

	bench_init(argc, argv);
	if (chdir(scratch) || setenv("NPUQ_GROUP", GROUP, true))
		err(1, "%s", scratch);
	run_shell("npuq queue create files", 0);
	run_set((struct set){ "small", "Move 20,000 files of 2 KiB", 20000, 2 << 10 });
	run_set((struct set){ "usual", "Move 500 files of 600 KiB", 500, 600 << 10 });
	run_set((struct set){ "large", "Move 40 files of 6 MiB", 40, 6 << 20 });
	must(npuq_group_remove(GROUP));
	run_status();
	return 0;
}
