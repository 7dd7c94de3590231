// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* What an acl.json asks for. The checks come in CANN's order, so both name the same mistake. */
#include <string.h>

#include "common/text.h"
#include "config/keys.h"
#include "config/mindspore.h"

#define MAX_DEPTH 10
#define MAX_BLACKLIST_ITEMS 100
#define SCENE_WATCHER (NPUQ_EXCEPTION_DETAIL + 1)
#define BOTH_OVERFLOWS 3

enum level {
	LEVEL_ALL,
	LEVEL_OP,
	LEVEL_KERNEL
};

/* The words of a file that do not go straight into the configuration. */
struct file {
	struct npuq_config *config;
	json_t *list;
	uint32_t scene, level, debug, op_switch, columns;
};

static const char *string_in(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static const char *setting(const struct file *file, const char *key)
{
	return string_in(file->config->document, key);
}

static int read_word(const struct file *file, const char *key, const struct npuq_word *words,
		     uint32_t *out)
{
	return npuq_config_word(key, setting(file, key), words, out);
}

static int read_columns(struct file *file)
{
	static const struct npuq_word columns[] = {
		{ "Max", NPUQ_STATS_MAX },
		{ "Min", NPUQ_STATS_MIN },
		{ "Avg", NPUQ_STATS_AVG },
		{ "Nan", NPUQ_STATS_NAN },
		{ "Negative Inf", NPUQ_STATS_NEGATIVE_INF },
		{ "Positive Inf", NPUQ_STATS_POSITIVE_INF },
		{ "L2norm", NPUQ_STATS_L2NORM },
		{},
	};
	json_t *item;
	size_t i;

	json_array_foreach(json_object_get(file->config->document, "dump_stats"), i, item) {
		uint32_t column = 0;
		char key[40];

		snprintf(key, sizeof(key), "dump_stats[%zu]", i);
		if (npuq_config_word(key, json_string_value(item), columns, &column))
			return -EINVAL;
		file->columns |= column;
	}
	return 0;
}

static int read_kernel_data(struct file *file)
{
	static const struct npuq_word kinds[] = {
		{ "all" }, { "printf" }, { "tensor" }, { "assert" }, { "timestamp" }, {},
	};
	const char *at = setting(file, "dump_kernel_data");

	if (!at)
		return 0;
	do {
		size_t length = strcspn(at, ",");
		char word[64];
		uint32_t kind;

		snprintf(word, sizeof(word), "%.*s", (int)length, at);
		if (npuq_config_word("dump_kernel_data", word, kinds, &kind))
			return -EINVAL;
		at += length;
	} while (*at++);
	npuq_config_note(file->config, &file->config->vendor_only,
			 "dump_kernel_data: debug output from inside kernels");
	return 0;
}

static int read_words(struct file *file)
{
	static const struct npuq_word switches[] = { { "on", true }, { "off", false }, {} };
	static const struct npuq_word levels[] = {
		{ "op", LEVEL_OP },
		{ "kernel", LEVEL_KERNEL },
		{ "all", LEVEL_ALL },
		{},
	};
	static const struct npuq_word scenes[] = {
		{ "aic_err_brief_dump", NPUQ_EXCEPTION_BRIEF },
		{ "lite_exception", NPUQ_EXCEPTION_BRIEF },
		{ "aic_err_norm_dump", NPUQ_EXCEPTION_NORM },
		{ "aic_err_detail_dump", NPUQ_EXCEPTION_DETAIL },
		{ "watcher", SCENE_WATCHER },
		{},
	};
	struct npuq_config *config = file->config;

	if (read_word(file, "dump_scene", scenes, &file->scene) ||
	    read_word(file, "dump_op_switch", switches, &file->op_switch) ||
	    read_word(file, "dump_debug", switches, &file->debug) ||
	    read_word(file, "dump_level", levels, &file->level) ||
	    npuq_config_set_mode(config, "dump_mode", setting(file, "dump_mode")) ||
	    npuq_config_set_data(config, "dump_data", setting(file, "dump_data")) ||
	    read_columns(file) || read_kernel_data(file))
		return -EINVAL;
	return npuq_config_set_limits(config, setting(file, "npuq_memory"),
				      setting(file, "npuq_budget"),
				      setting(file, "npuq_when_behind"));
}

/* The errors of these checks start with a key of the entry; check_list() puts the entry first. */
static int check_blacklist(const struct file *file, const json_t *entry, const char *key)
{
	json_t *items = json_object_get(entry, key), *item, *position;
	size_t i, j;

	if (json_array_size(items) > MAX_BLACKLIST_ITEMS)
		return refuse("%s: more than %d items", key, MAX_BLACKLIST_ITEMS);
	if (json_array_size(items) && file->level != LEVEL_OP)
		return refuse("%s: needs dump_level op", key);
	json_array_foreach(items, i, item) {
		json_t *positions = json_object_get(item, "pos");
		uint32_t index;
		bool output;

		if (!*(string_in(item, "name") ?: "") || !json_array_size(positions))
			note(file->config, "%s[%zu]: drops nothing without a name and a pos", key,
			     i);
		json_array_foreach(positions, j, position) {
			if (!npuq_config_position(json_string_value(position), &output, &index))
				return refuse("%s[%zu].pos[%zu]: " QUOTED
					      " is not inputN or outputN, with N below 2^32",
					      key, i, j, json_string_value(position));
		}
	}
	return 0;
}

static int check_ranges(const struct file *file, const json_t *entry)
{
	json_t *range;
	size_t i;

	json_array_foreach(json_object_get(entry, "opname_range"), i, range) {
		if (file->level != LEVEL_OP)
			return refuse("opname_range: needs dump_level op");
		if (!string_in(entry, "model_name"))
			return refuse("opname_range: needs a model_name");
		if (!*(string_in(range, "begin") ?: ""))
			return refuse("opname_range[%zu].begin: missing or empty", i);
		if (!*(string_in(range, "end") ?: ""))
			return refuse("opname_range[%zu].end: missing or empty", i);
	}
	return 0;
}

static int check_entry(const struct file *file, const json_t *entry)
{
	const char *model = string_in(entry, "model_name");
	json_t *layers = json_object_get(entry, "layer");
	bool watches = json_array_size(json_object_get(entry, "watcher_nodes"));

	if (model && file->scene == SCENE_WATCHER)
		return refuse("model_name: not allowed with dump_scene watcher");
	if (model && !*model)
		return refuse("model_name: empty; leave it out to mean any model");
	if (layers && !json_array_size(layers))
		return refuse("layer: empty; leave it out to mean every operator");
	if (watches != (file->scene == SCENE_WATCHER))
		return refuse("watcher_nodes: %s",
			      watches ? "needs dump_scene watcher" : "missing or empty");
	if (check_blacklist(file, entry, "optype_blacklist") ||
	    check_blacklist(file, entry, "opname_blacklist"))
		return -EINVAL;
	return check_ranges(file, entry);
}

static int check_list(const struct file *file)
{
	json_t *entry;
	size_t i;

	json_array_foreach(file->list, i, entry) {
		if (check_entry(file, entry))
			return refuse("dump_list[%zu].%s", i, npuq_last_error());
	}
	return 0;
}

static int check_columns(const struct file *file)
{
	struct npuq_dump_config *public = &file->config->public;

	if (!json_object_get(file->config->document, "dump_stats"))
		return 0;
	if (!file->columns)
		return refuse("dump_stats: empty");
	if (!public->statistics)
		return refuse("dump_stats: needs dump_data stats");
	public->statistics = file->columns;
	return 0;
}

static void note_ignored(const struct file *file, const char *key, const char *because)
{
	json_t *value = json_object_get(file->config->document, key);

	if (json_string_length(value) || json_array_size(value))
		note(file->config, "%s: ignored with %s", key, because);
}

/* These dumps hold whole tensors, both inputs and outputs. */
static void ignore_form(const struct file *file, const char *because)
{
	struct npuq_dump_config *public = &file->config->public;

	if (!public->inputs || !public->outputs)
		note_ignored(file, "dump_mode", because);
	if (public->statistics)
		note_ignored(file, "dump_data", because);
	note_ignored(file, "dump_stats", because);
	public->inputs = public->outputs = true;
	public->statistics = 0;
}

static int decide_exception(const struct file *file)
{
	static const char because[] = "an exception scene";
	struct npuq_config *config = file->config;
	const char *path = setting(file, "dump_path");

	config->public.kind = NPUQ_DUMP_EXCEPTION;
	config->public.exception_level = file->scene;
	note_ignored(file, "dump_list", because);
	note_ignored(file, "dump_step", because);
	ignore_form(file, because);
	if (path && *path && npuq_config_set_path(config, "dump_path", path))
		note(config, "%s, and ignored", npuq_last_error());
	return 0;
}

static int decide_overflow(const struct file *file)
{
	struct npuq_config *config = file->config;

	if (file->op_switch)
		return refuse("dump_op_switch: cannot be on with dump_debug");
	if (json_array_size(file->list))
		return refuse(
			"dump_list: must be empty with dump_debug, which checks every operator");
	if (npuq_config_set_steps(config, "dump_step", setting(file, "dump_step")))
		note(config, "%s; every step is checked", npuq_last_error());
	ignore_form(file, "dump_debug");
	config->public.kind = NPUQ_DUMP_OVERFLOW;
	config->public.overflow_mask = BOTH_OVERFLOWS;
	config->public.models = config->public.single_ops = config->public.every_op = true;
	return 0;
}

static bool selects_everything(const json_t *list)
{
	json_t *entry;
	size_t i;

	json_array_foreach(list, i, entry) {
		if (!json_object_get(entry, "model_name") && !json_object_get(entry, "layer"))
			return true;
	}
	return !json_array_size(list);
}

static int decide_data(const struct file *file)
{
	struct npuq_config *config = file->config;
	bool listed = json_array_size(file->list);
	int ret;

	ret = npuq_config_set_steps(config, "dump_step", setting(file, "dump_step"));
	if (ret)
		return ret;
	if (check_list(file) || check_columns(file))
		return -EINVAL;
	if (file->scene && !listed)
		return refuse("dump_list: dump_scene watcher needs an entry with watcher_nodes");
	if (!listed && !file->op_switch) {
		note(config,
		     "nothing is dumped without an entry in dump_list, or dump_op_switch on");
		return 0;
	}
	if (file->level == LEVEL_KERNEL ||
	    (file->level == LEVEL_ALL && setting(file, "dump_level")))
		npuq_config_note(config, &config->vendor_only,
				 "dump_level: dumps of the kernels inside an operator");
	config->public.kind = file->scene ? NPUQ_DUMP_WATCHER : NPUQ_DUMP_DATA;
	config->public.models = file->level != LEVEL_KERNEL;
	config->public.single_ops = file->level != LEVEL_KERNEL && file->op_switch;
	config->public.every_op = config->public.models && selects_everything(file->list);
	config->entries = listed ? json_incref(file->list) : NULL;
	return 0;
}

static int decide(struct npuq_config *config)
{
	struct file file = { config, json_object_get(config->document, "dump_list") };
	int ret;

	ret = read_words(&file);
	if (ret)
		return ret;
	if (setting(&file, "dump_status"))
		note(config, "dump_status: has no effect in a file");
	if (file.scene && (file.debug || file.op_switch))
		return refuse("%s: cannot be on with dump_scene",
			      file.debug ? "dump_debug" : "dump_op_switch");
	if (file.scene && file.scene != SCENE_WATCHER)
		return decide_exception(&file);
	if (file.scene && config->public.inputs)
		return refuse("dump_mode: must be output with dump_scene watcher");
	ret = npuq_config_set_path(config, "dump_path", setting(&file, "dump_path"));
	if (ret)
		return ret;
	return file.debug ? decide_overflow(&file) : decide_data(&file);
}

static bool too_deep(json_t *value, unsigned int objects, unsigned int arrays)
{
	const char *key;
	json_t *inner;
	size_t i;

	objects += json_is_object(value);
	arrays += json_is_array(value);
	if (objects > MAX_DEPTH || arrays > MAX_DEPTH)
		return true;
	json_object_foreach(value, key, inner) {
		if (too_deep(inner, objects, arrays))
			return true;
	}
	json_array_foreach(value, i, inner) {
		if (too_deep(inner, objects, arrays))
			return true;
	}
	return false;
}

/* Plainer words for the slips that people make most. */
static const char *explain(struct npuq_text text, const json_error_t *error)
{
	struct npuq_text before;
	char culprit;

	if (json_error_code(error) == json_error_null_character)
		return "a string holds \\u0000";
	if (json_error_code(error) != json_error_invalid_syntax || error->position < 1)
		return error->text;
	culprit = text.data[error->position - 1];
	before = text_trimmed((struct npuq_text){ text.data, error->position - 1 });
	if (culprit == '/' || culprit == '#')
		return "comments are not allowed";
	if ((culprit == '}' || culprit == ']') && before.length &&
	    before.data[before.length - 1] == ',')
		return "a comma must not follow the last item";
	return error->text;
}

static int read_text(struct npuq_config *config, struct npuq_text text)
{
	/* Other programs' settings may hold integers of any size. */
	const size_t flags = JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL;
	json_error_t error;
	json_t *json;
	int ret;

	if (text.length > NPUQ_MAX_CONFIG_SIZE)
		return npuq_fail(-EFBIG, "larger than %d MiB", NPUQ_MAX_CONFIG_SIZE >> 20);
	text = text_without_bom(text);
	if (!text_trimmed(text).length) {
		note(config, "the file is empty");
		return 0;
	}
	if (memchr(text.data, 0, text.length))
		return npuq_fail(-EBADMSG, "holds NUL bytes, as UTF-16 does; save JSON as UTF-8");
	json = json_loadb(text.data, text.length, flags | JSON_REJECT_DUPLICATES, &error);
	if (!json && json_error_code(&error) == json_error_duplicate_key) {
		note(config, "line %d: %s; the last one counts", error.line, error.text);
		json = json_loadb(text.data, text.length, flags, &error);
	}
	if (!json)
		return npuq_fail(-EBADMSG, "line %d, column %d: not valid JSON: %s", error.line,
				 error.column, explain(text, &error));
	if (too_deep(json, 0, 0))
		ret = refuse("objects or arrays are nested more than %d deep", MAX_DEPTH);
	else if (npuq_config_is_mindspore(json))
		ret = npuq_config_read_mindspore(config, json);
	else
		ret = npuq_config_read_keys(config, json);
	json_decref(json);
	return ret || !config->document ? ret : decide(config);
}

int npuq_dump_config_parse(const char *json, size_t size, const struct npuq_dump_config **out)
{
	struct npuq_config *config = npuq_config_new();

	if (!config)
		return -ENOMEM;
	return npuq_config_finish(config, read_text(config, (struct npuq_text){ json, size }), out);
}

int npuq_dump_config_load(const char *path, const struct npuq_dump_config **out)
{
	struct npuq_bytes file;
	int ret;

	ret = npuq_file_map(path, &file);
	if (ret)
		return ret;
	ret = npuq_dump_config_parse((const char *)file.data, file.size, out);
	npuq_file_unmap(&file);
	return ret ? npuq_fail_in(ret, path) : 0;
}
