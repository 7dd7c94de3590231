// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The whole of each "npuq dump" command, on files in the page cache, beside numpy scripts. */
#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <npuq.h>

#include "bench.h"

#define HEAP_LIMIT ((rlim_t)256 << 20)
#define STACK_LIMIT ((rlim_t)512 << 10)
#define HUGE_TENSOR ((size_t)4 << 30)
#define PATH_SIZE 256
#define NUMPY "/usr/bin/python3", "tests/bench/tensor_numpy.py"
#define WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

struct set {
	const char *name, *contents;
	size_t tensors;
	int64_t elements;
	char folders[2][PATH_SIZE], table[PATH_SIZE], printed[PATH_SIZE], arrays[PATH_SIZE];
};

static void name_paths(struct set *set)
{
	const char *scratch = getenv("TMPDIR") ?: "/tmp";

	snprintf(set->folders[0], PATH_SIZE, "%s/%s-a", scratch, set->name);
	snprintf(set->folders[1], PATH_SIZE, "%s/%s-b", scratch, set->name);
	snprintf(set->table, PATH_SIZE, "%s/%s.csv", scratch, set->name);
	snprintf(set->printed, PATH_SIZE, "%s/%s.txt", scratch, set->name);
	snprintf(set->arrays, PATH_SIZE, "%s/%s-arrays", scratch, set->name);
}

static void write_output(const char *folder, size_t number, struct npuq_tensor tensor)
{
	const struct npuq_dump_tensor output = { NPUQ_OUTPUT, .tensor = tensor };
	char name[32];

	snprintf(name, sizeof(name), "layer%zu", number);
	if (npuq_dump_write(folder, NPUQ_DUMP_NAME_DATA,
			    &(const struct npuq_dump){ name, "Conv2D", number, 1,
						       1700000000000000 + number, &output, 1 },
			    0, NULL))
		errx(1, "%s", npuq_last_error());
}

/* Magnitudes run from 1/128 to 2. The sides differ in the last two bits, and so still agree. */
static void write_set(const struct set *set)
{
	size_t size = set->elements * sizeof(uint16_t);
	uint16_t *halves[2] = { malloc(size), malloc(size) };
	uint64_t state = 1;

	if (!halves[0] || !halves[1])
		err(1, "malloc");
	for (size_t number = 0; number < set->tensors; number++) {
		for (int64_t i = 0; i < set->elements; i++) {
			state = state * 6364136223846793005 + 1442695040888963407;
			halves[0][i] = (state >> 48 & 0x9fff) | 0x2000;
			halves[1][i] = halves[0][i] ^ (state >> 40 & 3);
		}
		for (size_t side = 0; side < 2; side++)
			write_output(set->folders[side], number,
				     (struct npuq_tensor){ NPUQ_DT_FLOAT16, NPUQ_FORMAT_ND,
							   .shape = { &set->elements, 1 },
							   .data = halves[side], .size = size });
	}
	free(halves[0]);
	free(halves[1]);
}

static size_t count_lines(const char *path)
{
	struct npuq_bytes file;
	size_t lines = 0;

	if (npuq_file_map(path, &file))
		errx(1, "%s", npuq_last_error());
	for (size_t i = 0; i < file.size; i++)
		lines += file.data[i] == '\n';
	npuq_file_unmap(&file);
	unlink(path);
	return lines;
}

/* The limit on data covers the heap, anonymous mappings and threads' stacks, but not mapped files. */
static double time_npuq(const struct set *set, const char *const *argv)
{
	const struct rlimit heap = { HEAP_LIMIT, HEAP_LIMIT }, stack = { STACK_LIMIT, STACK_LIMIT };
	uint64_t start = bench_now_ns();
	pid_t child = fork();
	int status;

	if (!child) {
		if (dup2(creat(set->printed, 0600), STDOUT_FILENO) >= 0 &&
		    !setrlimit(RLIMIT_DATA, &heap) && !setrlimit(RLIMIT_STACK, &stack))
			execvp(*argv, (char *const *)argv);
		_exit(127);
	}
	if (child < 0 || waitpid(child, &status, 0) != child || status)
		errx(1, "npuq dump %s failed", argv[2]);
	return bench_seconds_since(start);
}

static double npuq_compare_set(const struct bench_row *row, const struct bench_contender *self)
{
	const struct set *set = row->data;
	double seconds = time_npuq(set, WORDS("npuq", "dump", "compare", set->folders[0],
					      set->folders[1], "--csv", set->table));

	if (count_lines(set->table) != set->tensors + 1)
		errx(1, "npuq's table lacks rows");
	return (double)set->tensors / seconds;
}

static double numpy_compare_set(const struct bench_row *row, const struct bench_contender *self)
{
	const struct set *set = row->data;
	double seconds = bench_program_figure(
		WORDS(NUMPY, "compare", set->folders[0], set->folders[1], set->table));

	if (count_lines(set->table) != set->tensors)
		errx(1, "numpy's table lacks rows");
	return (double)set->tensors / seconds;
}

/* The contender's data is the subcommand, which prints a line or more for each tensor. */
static double npuq_list_set(const struct bench_row *row, const struct bench_contender *self)
{
	const struct set *set = row->data;
	double seconds = time_npuq(set, WORDS("npuq", "dump", self->data, set->folders[0]));

	if (count_lines(set->printed) <= set->tensors)
		errx(1, "npuq's list lacks rows");
	return (double)set->tensors / seconds;
}

static double numpy_list_set(const struct bench_row *row, const struct bench_contender *self)
{
	const struct set *set = row->data;
	double seconds = bench_program_figure(WORDS(NUMPY, "list", set->folders[0], set->printed));

	if (count_lines(set->printed) != set->tensors)
		errx(1, "numpy's list lacks rows");
	return (double)set->tensors / seconds;
}

/* Checks the exported files' number and sizes, and removes them for the next round. */
static double rate_of_export(const struct set *set, double seconds)
{
	DIR *listing = opendir(set->arrays);
	size_t whole = 0;

	for (struct dirent *item; listing && (item = readdir(listing));) {
		struct stat status;

		if (!fstatat(dirfd(listing), item->d_name, &status, 0) && S_ISREG(status.st_mode) &&
		    !unlinkat(dirfd(listing), item->d_name, 0))
			whole += status.st_size > set->elements * (off_t)sizeof(uint16_t);
	}
	if (!listing || closedir(listing) || rmdir(set->arrays) || whole != set->tensors)
		errx(1, "the export lacks arrays");
	return (double)set->tensors / seconds;
}

static double npuq_export_set(const struct bench_row *row, const struct bench_contender *self)
{
	const struct set *set = row->data;

	return rate_of_export(set, time_npuq(set, WORDS("npuq", "dump", "export", set->folders[0],
							"--out", set->arrays)));
}

static double numpy_export_set(const struct bench_row *row, const struct bench_contender *self)
{
	const struct set *set = row->data;

	return rate_of_export(set, bench_program_figure(
					   WORDS(NUMPY, "export", set->folders[0], set->arrays)));
}

/* Returns @folder if all its files could be read. */
static void *read_folder(void *folder)
{
	static _Thread_local char buffer[256 << 10];
	DIR *listing = opendir(folder);
	ssize_t got = listing ? 0 : -1;

	for (struct dirent *item; got >= 0 && (item = readdir(listing));) {
		int fd;

		if (item->d_type == DT_DIR)
			continue;
		fd = openat(dirfd(listing), item->d_name, O_RDONLY);
		do
			got = read(fd, buffer, sizeof(buffer));
		while (got == sizeof(buffer));
		close(fd);
	}
	if (listing)
		closedir(listing);
	return got >= 0 ? folder : NULL;
}

/* What the kernel alone takes: each side's files are read by a thread, and nothing is computed. */
static double only_read_set(const struct bench_row *row, const struct bench_contender *self)
{
	struct set set = *(const struct set *)row->data;
	uint64_t start = bench_now_ns();
	pthread_t thread;
	void *other;

	if (pthread_create(&thread, NULL, read_folder, set.folders[1]) ||
	    !read_folder(set.folders[0]) || pthread_join(thread, &other) || !other)
		errx(1, "cannot read the dumps");
	return (double)set.tensors / bench_seconds_since(start);
}

static void run_set(struct set set)
{
	static const struct bench_row commands[] = {
		{ "compare", "Compare", .target = 20,
		  .contenders = { { "npuq", npuq_compare_set },
				  { "numpy", numpy_compare_set },
				  { "read", only_read_set, .aside = true } } },
		{ "stats", "List the statistics of", .target = 10,
		  .contenders = { { "npuq", npuq_list_set, "stats" },
				  { "numpy", numpy_list_set },
				  { "show", npuq_list_set, "show", .aside = true } } },
		{ "export", "Export", .target = 2,
		  .contenders = { { "npuq", npuq_export_set }, { "numpy", numpy_export_set } } },
	};
	bool written = false;

	name_paths(&set);
	for (size_t i = 0; i < sizeof(commands) / sizeof(*commands); i++) {
		struct bench_row row = commands[i];
		char name[32], title[96];

		snprintf(name, sizeof(name), "%s-%s", row.name, set.name);
		snprintf(title, sizeof(title), "%s %s", row.title, set.contents);
		if (!bench_wants_row(name))
			continue;
		if (!written) {
			write_set(&set);
			sync();
			written = true;
		}
		row.name = name;
		row.title = title;
		row.unit = "tensors/s";
		row.data = &set;
		bench_run(&row);
	}
}

/* A dump of zeros that takes no room: its header is written, and a hole stands for the payload. */
static void write_hollow(const char *folder, const char *header, size_t length)
{
	char path[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), "%s/Conv2D.huge.1.1.1700000000000000", folder);
	bench_make_folders(folder);
	if (npuq_file_save(path, 0, header, length))
		errx(1, "%s", npuq_last_error());
	fd = open(path, O_WRONLY);
	if (fd < 0 || ftruncate(fd, (off_t)(length + HUGE_TENSOR)) || close(fd))
		err(1, "%s", path);
}

/* The layouts differ, so that the tensor has to be converted on the way. */
static void run_huge(void)
{
	/* FLOAT16 outputs of 4 GiB: NC1HWC0 512x16x128x128x16, and NCHW 512x256x128x128. */
	static const char blocked[] =
		"\x1d\0\0\0\0\0\0\0\x0a\x03\x32.0\x1a\x16\x08\x02\x10\x03\x1a\x0a\x0a\x08"
		"\x80\x04\x10\x80\x01\x80\x01\x10\x30\x80\x80\x80\x80\x10";
	static const char plain[] =
		"\x1b\0\0\0\0\0\0\0\x0a\x03\x32.0\x1a\x14\x08\x02\x1a\x0a\x0a\x08"
		"\x80\x04\x80\x02\x80\x01\x80\x01\x30\x80\x80\x80\x80\x10";
	static const char title[] =
		"Compare one 4 GiB tensor across layouts, held to 256 MiB of heap";
	struct set set = { "compare-huge", .tensors = 1 };

	if (!bench_wants_row(set.name))
		return;
	name_paths(&set);
	write_hollow(set.folders[0], blocked, sizeof(blocked) - 1);
	write_hollow(set.folders[1], plain, sizeof(plain) - 1);
	bench_run(&(const struct bench_row){ set.name, title, "tensors/s", .rounds = 3,
					     .data = &set,
					     .contenders = { { "npuq", npuq_compare_set } } });
}

int main(int argc, char **argv)
{
	bench_init(argc, argv);
	run_set((struct set){ "few", "4 FLOAT16 tensors of 32 MiB", 4, 16 << 20 });
	run_set((struct set){ "large", "200 FLOAT16 tensors of 1 MiB", 200, 512 << 10 });
	run_set((struct set){ "small", "20,000 FLOAT16 tensors of 2 KiB", 20000, 1024 });
	run_huge();
	return 0;
}
