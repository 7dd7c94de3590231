// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Opening a tree: finding its dumps, and reading device, model and step off their paths. */
#include <dirent.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "common/array.h"
#include "common/text.h"
#include "dumpfile/mapping.h"
#include "inspect/tree.h"

#define RUN_STAMP_DIGITS 14
/* pid<N>/<model>/<model id>/<worker>/<step> */
#define WORKER_FOLDERS 5

struct walk {
	struct npuq_dump_tree *tree;
	char path[PATH_MAX];
	/* Where the part below the root starts. */
	size_t root_length;
	bool root_holds_devices;
	bool has_statistics;
};

/* The folders below the root, less those at either end that have been taken. */
struct folders {
	const char *start, *end;
};

/* The number that the folder from @start to @end is named by, or -1. */
static int64_t number_in(const char *start, const char *end)
{
	size_t length = end - start;

	return length && length < 19 && strspn(start, "0123456789") >= length ?
		       strtoll(start, NULL, 10) :
		       -1;
}

static int64_t take_first_number(struct folders *folders)
{
	const char *slash = memchr(folders->start, '/', folders->end - folders->start);
	int64_t number = number_in(folders->start, slash ?: folders->end);

	if (number >= 0)
		folders->start = slash ? slash + 1 : folders->end;
	return number;
}

static int64_t take_last_number(struct folders *folders)
{
	const char *slash = memrchr(folders->start, '/', folders->end - folders->start);
	int64_t number = number_in(slash ? slash + 1 : folders->start, folders->end);

	if (number >= 0)
		folders->end = slash ?: folders->start;
	return number;
}

static bool is_run_stamp(const char *start, const char *end)
{
	return end - start == RUN_STAMP_DIGITS && number_in(start, end) >= 0;
}

uint64_t npuq_run_stamp(const char *path)
{
	for (const char *end; *path; path = end + (*end == '/')) {
		end = strchrnul(path, '/');
		if (is_run_stamp(path, end))
			return number_in(path, end);
	}
	return 0;
}

static bool holds_devices(const char *start, const char *end)
{
	return is_run_stamp(start, end) ||
	       text_is(((struct npuq_text){ start, end - start }), "data-dump");
}

/* Drops all up to the folder that holds the devices' folders, if that is among them. */
static bool skip_to_devices(struct folders *folders)
{
	for (const char *at = folders->start; at < folders->end;) {
		const char *end = strchrnul(at, '/');

		if (holds_devices(at, end)) {
			folders->start = *end ? end + 1 : end;
			return true;
		}
		at = end + 1;
	}
	return false;
}

/* A worker's dumps have "pid<N>" before the model, which differs from run to run. */
static bool skip_pid(struct folders *folders)
{
	struct folders rest = { folders->start + strlen("pid"), folders->end };
	size_t slashes = 0;

	for (const char *at = folders->start; at < folders->end; at++)
		slashes += *at == '/';
	if (slashes != WORKER_FOLDERS - 1 || strncmp(folders->start, "pid", strlen("pid")) != 0 ||
	    take_first_number(&rest) < 0)
		return false;
	*folders = rest;
	return true;
}

/*
 * The whole is <time>/<device>/<model>/<model id>/<step>. The root may be any of these, and a dump
 * may lack any of the last three.
 */
static int read_place(struct walk *walk, size_t length, struct npuq_dump_entry *place)
{
	struct folders folders = { walk->path + (length < walk->root_length ? length :
									      walk->root_length),
				   walk->path + length };
	bool from_device = skip_to_devices(&folders) || walk->root_holds_devices, named, of_worker;
	int64_t last;

	place->device = from_device ? take_first_number(&folders) : -1;
	of_worker = skip_pid(&folders);
	last = take_last_number(&folders);
	if (of_worker)
		take_last_number(&folders);
	named = from_device || folders.start < folders.end;
	place->step = take_last_number(&folders) < 0 && named ? -1 : last;
	if (!from_device)
		place->device = take_first_number(&folders);
	place->model =
		npuq_arena_text(&walk->tree->arena, folders.start, folders.end - folders.start);
	return place->model ? 0 : npuq_fail_nomem();
}

/* Unlike a report that was saved among the dumps, it is named as a dump is. */
static bool is_statistics_file(const char *name)
{
	struct npuq_name_fields fields;
	char copy[PATH_MAX];

	if (!npuq_ends_with(name, NPUQ_CSV_SUFFIX))
		return false;
	snprintf(copy, sizeof(copy), "%s", name);
	npuq_dump_parse_name(copy, &fields);
	return fields.has_ids;
}

/* What CANN or npuq leave beside dumps. */
static bool is_companion(struct walk *walk, const char *name)
{
	static const char *const suffixes[] = { ".json", ".o",	  ".core",
						".dbg",	 ".html", NPUQ_CSV_SUFFIX };

	if (is_statistics_file(name)) {
		walk->has_statistics = true;
		return !walk->tree->opts.with_statistics;
	}
	if (walk->tree->single_file)
		return false;
	/* A report on what is left would otherwise pass for one on the whole run. */
	if (!fnmatch("dropped.*.*.json", name, 0))
		npuq_log(NPUQ_LOG_WARNING, "%s: some of this run's dumps were never written",
			 walk->path);
	if (npuq_ends_with(name, NPUQ_NPY_SUFFIX))
		return !walk->tree->opts.with_npy;
	if (npuq_ends_with(name, ".bin"))
		return strstr(name, ".space.") || strstr(name, ".l1buffer.");
	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++)
		if (npuq_ends_with(name, suffixes[i]))
			return true;
	return false;
}

/* The walk's path names the file. */
static int add_named_file(struct walk *walk, const struct npuq_dump_entry *place, const char *name,
			  bool hashed)
{
	struct npuq_dump_tree *tree = walk->tree;
	struct npuq_tree_file *file = npuq_arena_alloc(&tree->arena, 1, sizeof(*file));
	char *path = npuq_arena_text(&tree->arena, walk->path, strlen(walk->path));
	char *fields = npuq_arena_text(&tree->arena, name, strlen(name));
	char *long_name = hashed ? npuq_arena_text(&tree->arena, name, strlen(name)) : NULL;

	if (!file || !path || !fields || (hashed && !long_name) || array_reserve(&tree->files, 1))
		return npuq_fail_nomem();
	*file = (struct npuq_tree_file){ .entry = *place, .long_name = long_name };
	npuq_dump_parse_name(fields, &file->fields);
	file->entry.path = path;
	file->entry.relative_path = path + walk->root_length;
	file->entry.op_type = file->fields.op_type;
	file->entry.op_name = file->fields.op_name;
	tree->files.items[tree->files.count++] = file;
	return 0;
}

static int add_file(struct walk *walk, const struct npuq_dump_entry *place,
		    struct npuq_mapping *mapping, const char *name)
{
	char *long_name;
	int ret;

	if (is_companion(walk, name))
		return 0;
	ret = npuq_mapping_resolve(mapping, name, &long_name);
	if (ret == -ENOMEM)
		return ret;
	if (ret)
		npuq_tree_report(walk->tree, NULL);
	ret = 0;
	if (!long_name || !is_companion(walk, long_name))
		ret = add_named_file(walk, place, long_name ?: name, long_name);
	free(long_name);
	return ret;
}

/* A link counts as the file that it leads to. One to a folder could list dumps twice, or for ever. */
static unsigned char type_of(const char *path, unsigned char type)
{
	struct stat status;

	if (type == DT_UNKNOWN && !lstat(path, &status))
		type = IFTODT(status.st_mode);
	if (type != DT_LNK)
		return type;
	if (stat(path, &status) || !S_ISDIR(status.st_mode))
		return DT_REG;
	npuq_log(NPUQ_LOG_WARNING, "%s: a link to a folder, which is not followed", path);
	return DT_LNK;
}

static int list_folder(struct walk *walk, size_t length);

static int add_item(struct walk *walk, size_t length, const struct npuq_dump_entry *place,
		    struct npuq_mapping *mapping, const struct dirent *item)
{
	size_t whole = length + 1 + strlen(item->d_name);
	unsigned char type;
	int ret = 0;

	if (whole >= sizeof(walk->path))
		return npuq_fail(-ENAMETOOLONG, "%.200s...: %m", walk->path);
	walk->path[length] = '/';
	memcpy(walk->path + length + 1, item->d_name, whole - length);
	type = type_of(walk->path, item->d_type);
	if (type == DT_DIR)
		ret = list_folder(walk, whole);
	else if (type != DT_LNK)
		ret = add_file(walk, place, mapping, item->d_name);
	walk->path[length] = '\0';
	if (!ret || ret == -ENOMEM)
		return ret;
	npuq_tree_report(walk->tree, NULL);
	return 0;
}

/* The walk's path, which is @length long, names the folder. */
static int list_folder(struct walk *walk, size_t length)
{
	struct npuq_mapping mapping = { npuq_arena_text(&walk->tree->arena, walk->path, length) };
	struct npuq_dump_entry place = {};
	const struct dirent *item;
	DIR *folder;
	int ret = 0;

	if (!mapping.folder || read_place(walk, length, &place))
		return npuq_fail_nomem();
	if (length > walk->root_length)
		walk->tree->newest_stamp = MAX(walk->tree->newest_stamp,
					       npuq_run_stamp(walk->path + walk->root_length));
	folder = opendir(length ? walk->path : "/");
	if (!folder)
		return npuq_fail_errno("%s: %m", walk->path);
	for (errno = 0; !ret && (item = readdir(folder)); errno = 0)
		if (item->d_name[0] != '.')
			ret = add_item(walk, length, &place, &mapping, item);
	if (!ret && errno)
		ret = npuq_fail_errno("%s: %m", walk->path);
	closedir(folder);
	npuq_mapping_free(&mapping);
	return ret;
}

static int list_root(struct walk *walk, size_t length)
{
	walk->root_length = length + 1;
	walk->root_holds_devices = holds_devices(basename(walk->path), walk->path + length);
	return list_folder(walk, length);
}

static int list_single_file(struct walk *walk)
{
	const struct npuq_dump_entry place = { .device = -1, .model = "", .step = -1 };
	const char *name = basename(walk->path);
	struct npuq_mapping mapping = { "." };
	int ret;

	walk->tree->single_file = true;
	walk->root_length = name - walk->path;
	if (walk->root_length)
		mapping.folder =
			npuq_arena_text(&walk->tree->arena, walk->path, walk->root_length - 1);
	ret = mapping.folder ? add_file(walk, &place, &mapping, name) : npuq_fail_nomem();
	npuq_mapping_free(&mapping);
	return ret;
}

/* Adds @path, a folder or a file, to @tree's files in no order. */
static int list_path(struct npuq_dump_tree *tree, const char *path)
{
	struct walk walk = { .tree = tree };
	size_t length = strlen(path);
	struct stat status;
	int ret;

	/* This also refuses a path that is too long for the walk. */
	if (stat(path, &status))
		return npuq_fail_errno("%s: %m", path);
	while (length && path[length - 1] == '/')
		length--;
	memcpy(walk.path, path, length);
	ret = S_ISDIR(status.st_mode) ? list_root(&walk, length) : list_single_file(&walk);
	if (!ret && !tree->files.count)
		return npuq_fail(-ENOENT, "%s: there are no dumps of tensors in it%s", path,
				 walk.has_statistics ?
					 ", only their statistics, as dump_data \"stats\" gives" :
					 "");
	return ret;
}

/* Names without a time go by step and then by number, so that op2 comes before op10. */
static int by_execution(const void *left, const void *right)
{
	const struct npuq_tree_file *a = *(struct npuq_tree_file *const *)left;
	const struct npuq_tree_file *b = *(struct npuq_tree_file *const *)right;

	if (a->fields.time != b->fields.time)
		return ORDER(a->fields.time, b->fields.time);
	if (a->entry.step != b->entry.step)
		return ORDER(a->entry.step, b->entry.step);
	if (a->fields.task_id != b->fields.task_id)
		return ORDER(a->fields.task_id, b->fields.task_id);
	return strverscmp(a->entry.path, b->entry.path);
}

int npuq_dump_tree_open(const char *path, const struct npuq_dump_tree_opts *opts,
			struct npuq_dump_tree **out)
{
	struct npuq_dump_tree *tree = calloc(1, sizeof(*tree));
	int ret;

	if (!tree)
		return npuq_fail_nomem();
	pthread_mutex_init(&tree->lock, NULL);
	ret = npuq_copy_opts(&tree->opts, sizeof(tree->opts), opts);
	if (!ret) {
		tree->hints_matched = npuq_arena_alloc(&tree->arena, tree->opts.hint_count,
						       sizeof(*tree->hints_matched));
		ret = tree->hints_matched ? list_path(tree, path) : npuq_fail_nomem();
	}
	if (ret) {
		npuq_dump_tree_close(tree);
		return ret;
	}
	array_sort(&tree->files, by_execution);
	*out = tree;
	return 0;
}
