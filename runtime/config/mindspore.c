// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* From MindSpore's data_dump.json to the words of acl.json. */
#include <stdlib.h>

#include "common/text.h"
#include "config/keys.h"
#include "config/mindspore.h"

#define COMMON_SECTION "common_dump_settings"
#define PATH_VARIABLE "MS_DIAGNOSTIC_DATA_PATH"

enum dump_mode {
	EVERY_KERNEL,
	LISTED_KERNELS,
	FLAGGED_KERNELS,
};

/* Those between are kinds of overflow, which only a device can tell apart. */
enum debug_mode {
	NO_DEBUGGING = 0,
	ON_EXCEPTION = 4,
};

struct key {
	const char *name;
	/* For one without an equivalent: what npuq does instead, and the word that asks for that. */
	const char *instead;
	const char *harmless;
};

static const struct key keys[] = {
	{ "path" },
	{ "iteration" },
	{ "dump_mode" },
	{ "kernels" },
	{ "input_output" },
	{ "saved_data" },
	{ "statistic_category" },
	{ "op_debug_mode" },
	{ "enable" },
	{ "net_name", "folders take the name of the model" },
	{ "support_device", "every device is dumped" },
	{ "initial_iteration", "steps keep the numbers that the program gives them" },
	{ "overflow_number", "every overflow is dumped" },
	{ "file_format", "dumps are in CANN's container, and 'npuq dump export' makes .npy files",
	  "bin" },
	{ "trans_flag", "dumps keep the device's layout, and 'npuq dump' converts it" },
	{ "save_kernel_args", "only tensors are dumped" },
	{ "stat_calc_mode", "statistics are taken on the host", "host" },
	{ "device_stat_precision_mode", "statistics are taken on the host", "high" },
	{ "sample_mode", "tensors are dumped whole" },
	{ "sample_num", "tensors are dumped whole" },
};

struct translation {
	struct npuq_config *config;
	/* The keys of all sections, spelt as above. MindSpore's releases put some in different ones. */
	json_t *settings;
};

bool npuq_config_is_mindspore(json_t *file)
{
	bool found = false;
	const char *typed;
	json_t *value;

	json_object_foreach(file, typed, value) {
		if (is_key(typed, "dump"))
			return false;
		found |= is_key(typed, COMMON_SECTION);
	}
	return found;
}

static bool asks_for_nothing(const struct key *key, const json_t *value)
{
	if (json_is_string(value))
		return key->harmless && is_key(json_string_value(value), key->harmless);
	return json_is_false(value) || (json_is_number(value) && !json_number_value(value));
}

static int gather_key(struct translation *from, const char *typed, json_t *value)
{
	const struct key *key, *end = keys + ARRAY_SIZE(keys);

	for (key = keys; key < end && !is_key(typed, key->name);)
		key++;
	if (key < end && json_object_get(from->settings, key->name) && !is_key(typed, "enable"))
		return refuse("%s: given twice", key->name);
	if (key < end) {
		if (key->instead && !asks_for_nothing(key, value))
			note(from->config, "%s: has no equivalent; %s", key->name, key->instead);
		return json_object_set(from->settings, key->name, value) ? npuq_fail_nomem() : 0;
	}
	for (key = keys; key < end && isalpha((unsigned char)*typed); key++)
		if (npuq_key_distance(typed, key->name) <= NPUQ_NEAR_MISS)
			return refuse("%.200s: unknown key; did you mean %s?", typed, key->name);
	note(from->config, "%.200s: unknown key, ignored", typed);
	return 0;
}

static int gather(struct translation *from, json_t *file)
{
	const char *name, *typed;
	json_t *section, *value;

	json_object_foreach(file, name, section) {
		if (!is_key(name, COMMON_SECTION) && !is_key(name, "e2e_dump_settings") &&
		    !is_key(name, "async_dump_settings")) {
			note(from->config,
			     "%.200s: ignored; settings belong inside " COMMON_SECTION, name);
			continue;
		}
		if (!json_is_object(section))
			return refuse("%.200s: not an object", name);
		json_object_foreach(section, typed, value) {
			int ret = gather_key(from, typed, value);

			if (ret)
				return ret;
		}
	}
	return 0;
}

/* An absent key gives 0. */
static int get_number(const struct translation *from, const char *key, unsigned int last,
		      unsigned int *out)
{
	const json_t *value = json_object_get(from->settings, key);

	for (*out = 0; *out <= last; ++*out)
		if (!value || (json_is_number(value) && json_number_value(value) == *out))
			return 0;
	return refuse("%s: not a number from 0 to %u", key, last);
}

/* Without its outer spaces. An absent key gives "". */
static int get_text(const struct translation *from, const char *key, const char **out)
{
	const json_t *value = json_object_get(from->settings, key);
	struct npuq_text text = text_trimmed(text_of(json_string_value(value)));

	if (value && !json_is_string(value))
		return refuse("%s: not a string", key);
	*out = npuq_config_text(from->config, "%.*s", (int)text.length, text.data ?: "");
	return *out ? 0 : -ENOMEM;
}

/* An absent key gives null. */
static int get_texts(const struct translation *from, const char *key, json_t **out)
{
	json_t *item;
	size_t i;

	*out = json_object_get(from->settings, key);
	if (*out && !json_is_array(*out))
		return refuse("%s: not an array", key);
	json_array_foreach(*out, i, item) {
		if (!json_is_string(item))
			return refuse("%s[%zu]: not a string", key, i);
	}
	return 0;
}

/* Takes over @value, which is null for want of memory. */
static int put(const struct translation *from, const char *key, json_t *value)
{
	return json_object_set_new(from->config->document, key, value) ? npuq_fail_nomem() : 0;
}

static int translate_path(const struct translation *from)
{
	const char *path, *diagnostics = secure_getenv(PATH_VARIABLE);
	int ret = get_text(from, "path", &path);

	if (ret)
		return ret;
	if (*path)
		return put(from, "dump_path", json_string(path));
	if (!diagnostics || !*diagnostics)
		return refuse("path: missing or empty, and " PATH_VARIABLE " is not set");
	return put(from, "dump_path", json_sprintf("%s/debug_dump", diagnostics));
}

static int translate_steps(const struct translation *from)
{
	const char *steps;
	int ret = get_text(from, "iteration", &steps);

	if (ret || !*steps || is_key(steps, "all"))
		return ret;
	ret = npuq_config_set_steps(from->config, "iteration", steps);
	return ret ? ret : put(from, "dump_step", json_string(steps));
}

static int add_layer(const struct translation *from, size_t index, const char *kernel,
		     json_t *layers)
{
	struct npuq_text name = text_trimmed(text_of(kernel)), rest = name;

	if (!name.length)
		return 0;
	if (text_skip(&rest, "name-regex(")) {
		note(from->config,
		     "kernels[%zu]: " QUOTED " has no equivalent, and selects nothing", index,
		     kernel);
		return 0;
	}
	if (!strchr(kernel, '/') && !strstr(kernel, "-op"))
		note(from->config,
		     "kernels[%zu]: " QUOTED " is taken as a whole name, not as a type", index,
		     kernel);
	return json_array_append_new(layers, json_stringn(name.data, name.length)) ?
		       npuq_fail_nomem() :
		       0;
}

static int translate_kernels(const struct translation *from)
{
	json_t *layers = json_array(), *kernels, *kernel;
	int ret = get_texts(from, "kernels", &kernels);
	size_t i;

	json_array_foreach(kernels, i, kernel) {
		if (!ret)
			ret = add_layer(from, i, json_string_value(kernel), layers);
	}
	if (!ret && !json_array_size(layers))
		ret = refuse("kernels: names no operator, and dump_mode 1 dumps only those");
	if (!ret)
		ret = put(from, "dump_list", json_pack("[{sO}]", "layer", layers));
	json_decref(layers);
	return ret;
}

static int translate_selection(const struct translation *from, enum dump_mode mode)
{
	if (mode == FLAGGED_KERNELS)
		return refuse(
			"dump_mode: 2, for the cells given to set_dump(), has no equivalent; use 1 and list them in kernels");
	if (mode == LISTED_KERNELS)
		return translate_kernels(from);
	return put(from, "dump_op_switch", json_string("on"));
}

static int translate_categories(const struct translation *from)
{
	static const char *const columns[][2] = {
		{ "max", "Max" },
		{ "min", "Min" },
		{ "avg", "Avg" },
		{ "nan count", "Nan" },
		{ "negative inf count", "Negative Inf" },
		{ "positive inf count", "Positive Inf" },
		{ "l2norm", "L2norm" },
	};
	json_t *categories, *category, *chosen;
	int ret = get_texts(from, "statistic_category", &categories);
	size_t i, column;

	if (ret)
		return ret;
	chosen = json_array();
	json_array_foreach(categories, i, category) {
		const char *word = json_string_value(category);

		for (column = 0; column < ARRAY_SIZE(columns) && !is_key(word, columns[column][0]);)
			column++;
		if (column < ARRAY_SIZE(columns))
			ret |= json_array_append_new(chosen, json_string(columns[column][1]));
		/* Every table has the count. */
		else if (!is_key(word, "count"))
			note(from->config, "statistic_category[%zu]: " QUOTED " has no equivalent",
			     i, word);
	}
	if (ret || !json_array_size(chosen)) {
		json_decref(chosen);
		chosen = ret ? NULL : json_pack("[sss]", "Max", "Min", "L2norm");
	}
	return put(from, "dump_stats", chosen);
}

static int translate_content(const struct translation *from, bool debugging)
{
	enum {
		TENSORS,
		STATISTICS,
		BOTH
	};
	static const struct npuq_word forms[] = {
		{ "tensor", TENSORS }, { "statistic", STATISTICS }, { "full", BOTH }, {}
	};
	static const char *const modes[] = { "all", "input", "output" };
	uint32_t form = TENSORS;
	unsigned int mode;
	const char *word;
	int ret;

	ret = get_number(from, "input_output", ARRAY_SIZE(modes) - 1, &mode);
	if (!ret)
		ret = get_text(from, "saved_data", &word);
	if (!ret && *word)
		ret = npuq_config_word("saved_data", word, forms, &form);
	if (ret)
		return ret;
	if (debugging && (mode || form != TENSORS))
		note(from->config, "%s: ignored with op_debug_mode, which dumps all tensors whole",
		     mode ? "input_output" : "saved_data");
	if (debugging)
		return 0;
	if (form == BOTH)
		note(from->config,
		     "saved_data: full has no equivalent; tensors are dumped, and 'npuq dump stats' sums them up");
	ret = put(from, "dump_mode", json_string(modes[mode]));
	if (ret || form != STATISTICS)
		return ret;
	ret = put(from, "dump_data", json_string("stats"));
	return ret ? ret : translate_categories(from);
}

static int translate(const struct translation *from)
{
	unsigned int debug, mode;
	int ret;

	if (get_number(from, "op_debug_mode", ON_EXCEPTION, &debug) ||
	    get_number(from, "dump_mode", FLAGGED_KERNELS, &mode))
		return -EINVAL;
	if (json_is_false(json_object_get(from->settings, "enable")))
		note(from->config,
		     "enable: false does not turn dumps off; as in MindSpore 2, they are written in the background");
	if (debug != NO_DEBUGGING && mode != EVERY_KERNEL)
		note(from->config,
		     "dump_mode: ignored with op_debug_mode, which covers every operator");
	ret = translate_path(from);
	if (!ret)
		ret = translate_content(from, debug != NO_DEBUGGING);
	if (ret)
		return ret;
	if (debug == ON_EXCEPTION)
		return put(from, "dump_scene", json_string("aic_err_norm_dump"));
	ret = translate_steps(from);
	if (ret)
		return ret;
	return debug == NO_DEBUGGING ? translate_selection(from, mode) :
				       put(from, "dump_debug", json_string("on"));
}

int npuq_config_read_mindspore(struct npuq_config *config, json_t *file)
{
	struct translation from = { config, json_object() };
	int ret;

	config->document = json_object();
	ret = from.settings && config->document ? gather(&from, file) : npuq_fail_nomem();
	if (!ret)
		ret = translate(&from);
	json_decref(from.settings);
	return ret;
}
