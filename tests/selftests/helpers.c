// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <assert.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "helpers.h"

/* Keeps @text reachable, so that the leak checker reports only the product's leaks. */
static char *keep(char *text)
{
	static char **volatile kept;
	static size_t count;

	assert(text);
	kept = reallocarray(kept, count + 1, sizeof(*kept));
	assert(kept);
	kept[count++] = text;
	return text;
}

const char *textf(const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	if (vasprintf(&text, format, args) < 0)
		abort();
	va_end(args);
	return keep(text);
}

const char *scratch_folder(void)
{
	static const char *folder;

	if (!folder)
		folder = mkdtemp((char *)textf("%s/npuq-XXXXXX", getenv("TMPDIR") ?: "/tmp"));
	assert(folder);
	return folder;
}

const char *scratch_path(const char *name)
{
	return textf("%s/%s", scratch_folder(), name);
}

const char *sample_path(const char *name)
{
	const char *samples = getenv("NPUQ_SAMPLES");
	const char *path = samples ? textf("%s/%s", samples, name) : NULL;

	return path && !access(path, R_OK) ? path : NULL;
}

/* Until nothing comes, since files in /proc have no size. */
static const char *read_and_close(int fd)
{
	char piece[BUFSIZ], *text;
	size_t size;
	FILE *copy = open_memstream(&text, &size);
	ssize_t got;

	for (off_t at = 0; (got = pread(fd, piece, sizeof(piece), at)) > 0; at += got)
		fwrite(piece, 1, got, copy);
	if (got < 0 || fclose(copy))
		abort();
	close(fd);
	return keep(text);
}

const char *text_of_file(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? "" : read_and_close(fd);
}

struct run_result run_program(const char *const *argv)
{
	int out = memfd_create("stdout", MFD_CLOEXEC), err = memfd_create("stderr", MFD_CLOEXEC);
	posix_spawn_file_actions_t actions;
	int status;
	pid_t pid;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, err, STDERR_FILENO);
	if (posix_spawnp(&pid, argv[0], &actions, NULL, (char *const *)argv, environ) ||
	    waitpid(pid, &status, 0) != pid)
		abort();
	posix_spawn_file_actions_destroy(&actions);
	return (struct run_result){
		.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
		.out = read_and_close(out),
		.err = read_and_close(err),
	};
}

/* SplitMix64. */
uint64_t next_random(uint64_t *seed)
{
	uint64_t mixed = *seed += 0x9e3779b97f4a7c15;

	mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
	mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
	return mixed ^ mixed >> 31;
}

bool is_deep(void)
{
	const char *deep = getenv("NPUQ_DEEP");

	return deep && !strcmp(deep, "1");
}

void make_folders(const char *path)
{
	if (run_program((const char *const[]){ "mkdir", "-p", "--", path, NULL }).status)
		abort();
}
