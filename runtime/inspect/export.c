// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Writing a tree's tensors out as .npy, .bin and .json files. */
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <jansson.h>
#include <uuid/uuid.h>

#include "dumpfile/mapping.h"
#include "inspect/tree.h"

/* A file's name, a role, an index, a suffix, and a shape of as many dimensions as a .npy has. */
#define MAX_NAME 1024

struct export_job {
	struct npuq_dump_tree *tree;
	const char *folder;
	enum npuq_order order;
	_Atomic(size_t) files;
	/* Whether an array of an earlier export has been met. */
	_Atomic(bool) replacing;
};

/* Where one dump's files go. */
struct target {
	struct export_job *job;
	const struct npuq_tree_file *source;
	const char *stem;
	char folder[PATH_MAX];
	char path[PATH_MAX];
};

/* Sets the target's path. A name that is too long becomes its UUID, as with CANN's tool. */
static int name_file(struct target *target, const char *middle, const char *suffix)
{
	char whole[MAX_NAME], shortened[64], *end = shortened;
	const char *name = whole;
	uuid_t uuid;
	int ret;

	if (snprintf(whole, sizeof(whole), "%s.%s%s", target->stem, middle, suffix) >= NAME_MAX) {
		uuid_generate_md5(uuid, *uuid_get_template("dns"), whole, strlen(whole));
		for (size_t i = 0; i < sizeof(uuid); i++)
			end += sprintf(end, "%02x", uuid[i]);
		sprintf(end, "%s", suffix);
		name = shortened;
		ret = npuq_mapping_add(target->folder, name, whole, 0);
		if (ret)
			return ret;
	}
	if (snprintf(target->path, sizeof(target->path), "%s/%s", target->folder, name) >= PATH_MAX)
		return npuq_fail(-ENAMETOOLONG, "%.200s...: %m", target->folder);
	return 0;
}

static int save_bytes(struct target *target, const char *middle, const char *suffix,
		      const void *data, size_t size)
{
	int ret = name_file(target, middle, suffix);

	if (ret)
		return ret;
	return npuq_file_save(target->path, NPUQ_FILE_PRIVATE | NPUQ_FILE_REPLACE, data, size);
}

static int save_overflow(struct target *target, const char *middle,
			 const struct npuq_tensor *tensor)
{
	char *json;
	int ret;

	ret = npuq_overflow_decode(tensor->data, tensor->size, &json);
	if (ret)
		return ret;
	ret = save_bytes(target, middle, ".json", json, strlen(json));
	free(json);
	return ret;
}

static void warn(const struct target *target, const struct npuq_dump_tensor *each, const char *what,
		 const char *why)
{
	npuq_log(NPUQ_LOG_WARNING, "%s: %s %u %s%s", target->source->entry.path,
		 npuq_role_name(each->role), each->index, what, why);
}

/* A file that may replace another changes its folder twice, and threads queue for the folder. */
static int save_npy(struct export_job *job, const struct npuq_tensor *tensor, const char *path)
{
	if (!job->replacing) {
		int ret = npuq_tensor_save_npy(tensor, job->order, path, NPUQ_FILE_PRIVATE);

		if (ret != -EEXIST)
			return ret;
		job->replacing = true;
	}
	return npuq_tensor_save_npy(tensor, job->order, path,
				    NPUQ_FILE_PRIVATE | NPUQ_FILE_REPLACE);
}

static int save_array(struct target *target, const char *tensor_name,
		      const struct npuq_dump_tensor *each)
{
	char middle[MAX_NAME / 2];
	struct npuq_view view;
	size_t length;
	int ret;

	ret = npuq_tensor_view(&each->tensor, target->job->order, &view);
	if (ret)
		return ret;
	if (view.caveat)
		warn(target, each, "keeps the device's layout: ", view.caveat);
	length = sprintf(middle, "%s", tensor_name);
	for (size_t i = 0; view.converted && i < view.shape.rank && length < sizeof(middle); i++)
		length += snprintf(middle + length, sizeof(middle) - length, "%c%" PRId64,
				   i ? 'x' : '.', view.shape.dims[i]);
	ret = name_file(target, middle, NPUQ_NPY_SUFFIX);
	if (ret)
		return ret;
	return save_npy(target->job, &each->tensor, target->path);
}

/* Null if there is nothing to say. */
static const char *mark_of(const struct npuq_dump_tensor *each)
{
	if (each->mark == NPUQ_DUMP_MISSING)
		return "missing";
	if (each->mark == NPUQ_DUMP_INTACT)
		return each->of_model ? "the model's" : NULL;
	return each->of_model ? "the model's, and may have changed" : "may have changed";
}

static int export_tensor(struct target *target, const struct npuq_dump *dump,
			 const struct npuq_dump_tensor *each, json_t *marks)
{
	bool missing = each->mark == NPUQ_DUMP_MISSING;
	char name[32];
	int ret;

	snprintf(name, sizeof(name), "%s.%u", npuq_role_name(each->role), each->index);
	if (each->of_model)
		warn(target, each, "is the whole model's", ", not the operator's");
	if (each->mark != NPUQ_DUMP_INTACT)
		warn(target, each, missing ? "is missing" : "may have changed",
		     missing ? ", and gets no file" : " while it was dumped");
	if (mark_of(each) && json_object_set_new(marks, name, json_string(mark_of(each))))
		return npuq_fail_nomem();
	if (missing)
		return 0;
	if (each->role > NPUQ_OUTPUT)
		ret = save_bytes(target, name, ".bin", each->tensor.data, each->tensor.size);
	else if (!strcmp(dump->op_type, NPUQ_OVERFLOW_OP_TYPE))
		ret = save_overflow(target, name, &each->tensor);
	else
		ret = save_array(target, name, each);
	if (ret)
		return npuq_fail_in_tensor(ret, each);
	target->job->files++;
	return 0;
}

/* A .npy file has no room for a mark, so the marks go beside it. */
static int save_marks(struct target *target, const json_t *marks)
{
	char *text = json_dumps(marks, JSON_INDENT(4));
	int ret =
		text ? save_bytes(target, "marks", ".json", text, strlen(text)) : npuq_fail_nomem();

	free(text);
	return ret;
}

static int prepare_folder(struct target *target)
{
	const char *relative = target->source->entry.relative_path;
	int length = (int)(target->stem - relative), ret;

	if (snprintf(target->folder, sizeof(target->folder), "%s%s%.*s", target->job->folder,
		     length ? "/" : "", length ? length - 1 : 0, relative) >= PATH_MAX)
		return npuq_fail(-ENAMETOOLONG, "%.200s...: %m", target->folder);
	ret = length && access(target->folder, F_OK) ? npuq_make_folders(target->folder) : 0;
	if (ret || !target->source->long_name)
		return ret;
	return npuq_mapping_add(target->folder, target->stem, target->source->long_name, 0);
}

static int export_dump(void *context, size_t index, const struct npuq_dump *dump)
{
	struct target target;
	json_t *marks;
	int ret;

	target.job = context;
	target.source = target.job->tree->files.items[index];
	target.stem = basename(target.source->entry.relative_path);
	ret = prepare_folder(&target);
	if (ret)
		return ret;
	marks = json_object();
	/* One bad tensor does not cost the others. */
	for (size_t i = 0; i < dump->tensor_count; i++)
		if (export_tensor(&target, dump, &dump->tensors[i], marks))
			ret = -EIO;
	if (json_object_size(marks) && save_marks(&target, marks))
		ret = -EIO;
	json_decref(marks);
	return ret;
}

int npuq_dump_tree_export(struct npuq_dump_tree *tree, const char *folder, enum npuq_order order,
			  size_t *files)
{
	struct export_job job = { tree, folder, order };
	int ret;

	ret = npuq_make_folders(folder);
	if (!ret)
		ret = npuq_dump_tree_visit(tree, export_dump, &job);
	if (files)
		*files = job.files;
	return ret;
}
