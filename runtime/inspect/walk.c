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
#include "common/parallel.h"
#include "common/text.h"
#include "dumpfile/mapping.h"
#include "inspect/tree.h"

#define RUN_STAMP_DIGITS 14
/* pid<N>/<model>/<model id>/<worker>/<step> */
#define WORKER_FOLDERS 5
#define MSPROBE_FILE "dump.json"
#define MSPROBE_TENSORS "dump_tensor_data"

struct walk {
	struct npuq_dump_tree *tree;
	char path[PATH_MAX];
	/* Where the part below the root starts. */
	size_t root_length;
	bool root_holds_devices;
	/* What it has met besides dumps, for the error if there are none. */
	const char *instead;
	/* One for each of the tree's run files. */
	array_of(struct npuq_dump_entry) run_file_entries;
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

/* Takes a last folder that is @word and a number, which goes to @number, or is -1 if it has none. */
static bool take_last_labelled(struct folders *folders, const char *word, int64_t *number)
{
	const char *slash = memrchr(folders->start, '/', folders->end - folders->start);
	const char *start = slash ? slash + 1 : folders->start;
	struct npuq_text rest = { start, folders->end - start };

	if (!text_skip(&rest, word) || (rest.length && number_in(rest.data, folders->end) < 0))
		return false;
	*number = number_in(rest.data, folders->end);
	folders->end = slash ?: folders->start;
	return true;
}

/* step<N>/rank<N>. A process without a rank has its pid there, which differs from run to run. */
static bool take_msprobe_place(struct folders *folders, struct npuq_dump_entry *place)
{
	int64_t pid;
	bool process = take_last_labelled(folders, "rank", &place->device) ||
		       take_last_labelled(folders, "proc", &pid);

	return take_last_labelled(folders, "step", &place->step) || process;
}

/* MindSpore's rank_<N> is followed by what CANN has below a device. */
static bool skip_rank_word(struct folders *folders)
{
	struct npuq_text rest = { folders->start, folders->end - folders->start };

	if (!text_skip(&rest, "rank_") || !rest.length || !isdigit((unsigned char)*rest.data))
		return false;
	folders->start = rest.data;
	return true;
}

/*
 * The whole is <time>/<device>/<model>/<model id>/<step>. The root may be any of these, and a dump
 * may lack any of the last three.
 */
static void take_cann_place(struct folders *folders, bool from_device,
			    struct npuq_dump_entry *place)
{
	bool named, of_worker;
	int64_t last;

	place->device = from_device ? take_first_number(folders) : -1;
	of_worker = skip_pid(folders);
	last = take_last_number(folders);
	if (of_worker)
		take_last_number(folders);
	named = from_device || folders->start < folders->end;
	place->step = take_last_number(folders) < 0 && named ? -1 : last;
	if (!from_device)
		place->device = take_first_number(folders);
}

static int read_place(struct walk *walk, size_t length, struct npuq_dump_entry *place)
{
	struct folders folders = { walk->path + MIN(length, walk->root_length),
				   walk->path + length };
	bool from_device =
		skip_to_devices(&folders) || walk->root_holds_devices || skip_rank_word(&folders);

	place->device = place->step = -1;
	if (from_device || !take_msprobe_place(&folders, place))
		take_cann_place(&folders, from_device, place);
	place->model =
		npuq_arena_text(&walk->tree->arena, folders.start, folders.end - folders.start);
	return place->model ? 0 : npuq_fail_nomem();
}

/* What CANN, npuq, msprobe or MindSpore leave beside dumps. */
static bool is_companion(const char *name)
{
	static const char *const suffixes[] = { ".o",  ".core", ".dbg", ".html",
						".pt", ".pb",	".ir",	".log" };

	if (npuq_ends_with(name, ".bin"))
		return strstr(name, ".space.") || strstr(name, ".l1buffer.");
	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++)
		if (npuq_ends_with(name, suffixes[i]))
			return true;
	return false;
}

/* Of the file @name. Elsewhere a dump.json may be anyone's, such as dump settings. */
static bool is_msprobe_folder(const struct walk *walk, const char *name)
{
	struct folders folders = { walk->path, walk->path + strlen(walk->path) - strlen(name) };
	struct npuq_dump_entry place;

	folders.end -= folders.end > folders.start;
	return walk->tree->single_file || take_msprobe_place(&folders, &place);
}

/* A damaged file is known by its name, so that it is reported and not passed over. */
static enum npuq_content content_of(const struct walk *walk, const char *name,
				    const struct npuq_name_fields *fields)
{
	enum npuq_content content;

	if (fields->npy || (fields->has_ids && !npuq_ends_with(name, ".json")))
		return fields->csv ? NPUQ_HOLDS_ONE_TABLE : NPUQ_HOLDS_UNKNOWN;
	if (npuq_ends_with(name, ".npz"))
		return NPUQ_HOLDS_NPZ;
	content = npuq_content_of(walk->path);
	if (content == NPUQ_HOLDS_NPZ && !walk->tree->single_file)
		return NPUQ_HOLDS_UNKNOWN;
	if (content == NPUQ_HOLDS_UNKNOWN && !strcmp(name, "statistic.csv"))
		return NPUQ_HOLDS_STEP_TABLE;
	if (content == NPUQ_HOLDS_UNKNOWN && !strcmp(name, MSPROBE_FILE) &&
	    is_msprobe_folder(walk, name))
		return NPUQ_HOLDS_MSPROBE;
	return content;
}

static bool is_wanted(struct walk *walk, const char *name, const struct npuq_name_fields *fields,
		      enum npuq_content content)
{
	const struct npuq_dump_tree *tree = walk->tree;

	switch (content) {
	case NPUQ_HOLDS_ONE_TABLE:
	case NPUQ_HOLDS_STEP_TABLE:
	case NPUQ_HOLDS_MSPROBE:
		walk->instead = ", only their statistics, which 'stats' and 'compare' read";
		return tree->opts.with_statistics;
	case NPUQ_HOLDS_NPZ:
		walk->instead = ", only numpy's arrays, which 'stats' and 'compare' read";
		return tree->opts.with_npy;
	default:
		if (tree->single_file)
			return true;
		if (fields->npy)
			return tree->opts.with_npy;
		return !fields->csv && !npuq_ends_with(name, ".json");
	}
}

static int add_entry(struct npuq_dump_tree *tree, const struct npuq_tree_file *model)
{
	struct npuq_tree_file *file = npuq_arena_copy(&tree->arena, model, sizeof(*model));

	if (!file)
		return npuq_fail_nomem();
	file->entry.op_type = file->fields.op_type;
	file->entry.op_name = file->fields.op_name;
	file->entry.ordered = file->fields.time || (file->run_file && !file->run_file->reordered);
	return array_push(&tree->files, file);
}

static int add_run_file(struct walk *walk, const struct npuq_dump_entry *entry,
			enum npuq_content content)
{
	struct npuq_dump_tree *tree = walk->tree;
	struct npuq_run_file *file = arena_new(&tree->arena, struct npuq_run_file, 1);

	if (!file || array_push(&walk->run_file_entries, *entry))
		return npuq_fail_nomem();
	*file = (struct npuq_run_file){ entry->path, content };
	tree->single_file = false;
	return array_push(&tree->run_files, file);
}

/* The walk's path names the file. */
static int add_named_file(struct walk *walk, const struct npuq_dump_entry *place, const char *name,
			  bool hashed)
{
	struct npuq_dump_tree *tree = walk->tree;
	struct npuq_tree_file file = { *place };
	enum npuq_content content;
	char *fields;

	if (!tree->single_file && is_companion(name))
		return 0;
	/* A report on what is left would otherwise pass for one on the whole run. */
	if (!fnmatch("dropped.*.*.json", name, 0))
		npuq_log(NPUQ_LOG_WARNING, "%s: some of this run's dumps were never written",
			 walk->path);
	fields = npuq_arena_text(&tree->arena, name, strlen(name));
	if (!fields)
		return npuq_fail_nomem();
	npuq_dump_parse_name(fields, &file.fields);
	content = content_of(walk, name, &file.fields);
	if (!is_wanted(walk, name, &file.fields, content))
		return 0;
	file.entry.path = npuq_arena_text(&tree->arena, walk->path, strlen(walk->path));
	file.long_name = hashed ? npuq_arena_text(&tree->arena, name, strlen(name)) : NULL;
	if (!file.entry.path || (hashed && !file.long_name))
		return npuq_fail_nomem();
	file.entry.relative_path = file.entry.path + walk->root_length;
	return content >= NPUQ_HOLDS_STEP_TABLE ? add_run_file(walk, &file.entry, content) :
						  add_entry(tree, &file);
}

static int add_file(struct walk *walk, const struct npuq_dump_entry *place,
		    struct npuq_mapping *mapping, const char *name)
{
	char *long_name;
	int ret;

	/* No mapping lists what is never read. */
	if (!walk->tree->single_file &&
	    (is_companion(name) ||
	     (npuq_ends_with(name, NPUQ_NPY_SUFFIX) && !walk->tree->opts.with_npy)))
		return 0;
	ret = npuq_mapping_resolve(mapping, name, &long_name);
	if (ret == -ENOMEM)
		return ret;
	if (ret)
		npuq_tree_report(walk->tree, NULL);
	ret = add_named_file(walk, place, long_name ?: name, long_name);
	free(long_name);
	return ret;
}

static int add_operators(struct npuq_dump_tree *tree, const struct npuq_run_file *run_file,
			 const struct npuq_dump_entry *entry)
{
	struct npuq_tree_file file = { *entry, .run_file = run_file };
	int ret = 0;

	for (; !ret && file.position < run_file->count; file.position++) {
		const struct npuq_dump *op = &run_file->operators[file.position];
		char *name = npuq_arena_text(&tree->arena, op->op_name, strlen(op->op_name));

		if (!name)
			return npuq_fail_nomem();
		if (run_file->content == NPUQ_HOLDS_NPZ) {
			npuq_dump_parse_array_name(name, &file.fields);
		} else {
			npuq_dump_sanitise(name);
			file.fields = (struct npuq_name_fields){ op->op_type, name, "",
								 .time = op->time_us };
			/* Without times, ranks are taken to run side by side. */
			if (!op->time_us && entry->device >= 0)
				file.fields.task_id = file.position;
		}
		ret = add_entry(tree, &file);
	}
	return ret;
}

static void open_run_file(void *context, size_t index)
{
	struct npuq_dump_tree *tree = context;

	if (npuq_run_file_open(tree->run_files.items[index]))
		npuq_tree_report(tree, NULL);
}

/* One that is the whole tree fails it. */
static int add_run_files(struct walk *walk, bool in_folder)
{
	struct npuq_dump_tree *tree = walk->tree;
	int ret = 0;

	if (in_folder)
		npuq_parallel(tree->run_files.count, NPUQ_ALL_CORES, open_run_file, tree);
	else if (tree->run_files.count)
		ret = npuq_run_file_open(tree->run_files.items[0]);
	for (size_t i = 0; !ret && i < tree->run_files.count; i++)
		ret = add_operators(tree, tree->run_files.items[i],
				    &walk->run_file_entries.items[i]);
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
	/* The dump.json beside that folder speaks for its tensors, under other names. */
	if (type == DT_DIR && strcmp(item->d_name, MSPROBE_TENSORS) != 0)
		ret = list_folder(walk, whole);
	else if (type != DT_DIR && type != DT_LNK)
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
	struct walk walk = { .tree = tree, .instead = "" };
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
	if (!ret)
		ret = add_run_files(&walk, S_ISDIR(status.st_mode));
	array_free(&walk.run_file_entries);
	if (ret || tree->files.count)
		return ret;
	if (tree->run_files.count)
		return npuq_fail(-ENOENT, "%s: no operator could be read from it", path);
	return npuq_fail(-ENOENT, "%s: there are no dumps of tensors in it%s", path, walk.instead);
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
	if (!ret)
		ret = npuq_tree_put_in_order(tree);
	if (ret) {
		npuq_dump_tree_close(tree);
		return ret;
	}
	*out = tree;
	return 0;
}
