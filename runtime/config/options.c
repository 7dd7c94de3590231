// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* What ge.exec.* options ask for. */
#include <string.h>

#include "common/text.h"
#include "config/keys.h"

#define SPACES " \t\r\n\f\v"

enum option {
	ENABLE_DUMP,
	ENABLE_DEBUG,
	PATH,
	STEP,
	MODE,
	DATA,
	LAYER,
	DEBUG_MODE,
	EXCEPTION,
	MEMORY,
	BUDGET,
	WHEN_BEHIND,
	MASTER_PID,
	DEVICE_ID,
	OPTIONS,
};

static const char *const names[OPTIONS] = {
	[ENABLE_DUMP] = "ge.exec.enableDump",
	[ENABLE_DEBUG] = "ge.exec.enableDumpDebug",
	[PATH] = "ge.exec.dumpPath",
	[STEP] = "ge.exec.dumpStep",
	[MODE] = "ge.exec.dumpMode",
	[DATA] = "ge.exec.dumpData",
	[LAYER] = "ge.exec.dumpLayer",
	[DEBUG_MODE] = "ge.exec.dumpDebugMode",
	[EXCEPTION] = "ge.exec.enable_exception_dump",
	[MEMORY] = "npuq_memory",
	[BUDGET] = "npuq_budget",
	[WHEN_BEHIND] = "npuq_when_behind",
	[MASTER_PID] = "HOST_MASTER_PID",
	[DEVICE_ID] = "EXECUTOR_DEVICE_ID",
};

static const struct npuq_word flag_words[] = { { "0", false }, { "1", true }, {} };

/* An empty value counts as none. Of two values for one option the last counts. */
static int gather(const struct npuq_option *options, size_t count, const char *values[OPTIONS])
{
	for (size_t i = 0; i < count; i++) {
		struct npuq_text name = text_trimmed(text_of(options[i].name));
		const char *value = options[i].value, *near = NULL;
		enum option which;

		for (which = 0; which < OPTIONS && !text_is_word(name, names[which]); which++)
			if (name.length && npuq_key_distance(name.data, names[which]) <= 1)
				near = names[which];
		if (which < OPTIONS)
			values[which] = text_trimmed(text_of(value)).length ? value : NULL;
		else if (near)
			return refuse("%.200s: unknown option; did you mean %s?", name.data, near);
	}
	return 0;
}

static void note_ignored(struct npuq_config *config, const char *const *values, enum option first,
			 enum option last, const char *because)
{
	for (enum option which = first; which <= last; which++)
		if (values[which])
			note(config, "%s: ignored %s", names[which], because);
}

static int set_layers(struct npuq_config *config, const char *text)
{
	json_t *layers;

	if (!text)
		return 0;
	config->public.every_op = false;
	layers = json_array();
	config->entries = json_pack("[{so}]", "layer", layers);
	if (!config->entries)
		return npuq_fail_nomem();
	while (*(text += strspn(text, SPACES))) {
		size_t length = strcspn(text, SPACES);

		if (json_array_append_new(layers, json_stringn_nocheck(text, length)))
			return npuq_fail_nomem();
		text += length;
	}
	return 0;
}

/* What sessions and workers share, once enableDump is 1. */
static int enable_data(struct npuq_config *config, const char *const *values)
{
	int ret = npuq_config_set_steps(config, names[STEP], values[STEP]);

	if (ret)
		return ret;
	config->public.kind = NPUQ_DUMP_DATA;
	config->public.models = config->public.every_op = true;
	return npuq_config_set_mode(config, names[MODE], values[MODE]);
}

static int enable_overflow(struct npuq_config *config, const char *const *values)
{
	static const struct npuq_word modes[] = {
		{ "aicore_overflow", 1 },
		{ "atomic_overflow", 2 },
		{ "all", 3 },
		{},
	};
	struct npuq_dump_config *public = &config->public;

	public->kind = NPUQ_DUMP_OVERFLOW;
	public->inputs = public->models = public->single_ops = public->every_op = true;
	return npuq_config_word(names[DEBUG_MODE], values[DEBUG_MODE] ?: "all", modes,
				&public->overflow_mask);
}

static void read_exception_level(struct npuq_config *config, const char *text)
{
	static const struct npuq_word levels[] = {
		{ "0", NPUQ_EXCEPTION_UNSET },
		{ "1", NPUQ_EXCEPTION_NORM },
		{ "2", NPUQ_EXCEPTION_BRIEF },
		{},
	};
	uint32_t level = NPUQ_EXCEPTION_UNSET;

	if (npuq_config_word(names[EXCEPTION], text, levels, &level))
		note(config, "%s, and is ignored", npuq_last_error());
	config->public.exception_level = level;
	if (level)
		config->public.kind = NPUQ_DUMP_EXCEPTION;
}

static int read_for_session(struct npuq_config *config, const char *const *values)
{
	uint32_t dump = false, debug = false;
	int ret;

	if (npuq_config_word(names[ENABLE_DUMP], values[ENABLE_DUMP], flag_words, &dump) ||
	    npuq_config_word(names[ENABLE_DEBUG], values[ENABLE_DEBUG], flag_words, &debug))
		return -EINVAL;
	if (dump && debug)
		return refuse("%s: cannot be 1 with %s", names[ENABLE_DEBUG], names[ENABLE_DUMP]);
	config->decisive = values[ENABLE_DUMP] || values[ENABLE_DEBUG];
	read_exception_level(config, values[EXCEPTION]);
	if (!dump)
		note_ignored(config, values, debug ? STEP : PATH, LAYER, "without enableDump 1");
	if (!debug)
		note_ignored(config, values, DEBUG_MODE, DEBUG_MODE, "without enableDumpDebug 1");
	if (!dump && !debug)
		return 0;
	ret = npuq_config_set_path(config, names[PATH], values[PATH]);
	if (ret)
		return ret;
	if (debug)
		return enable_overflow(config, values);
	ret = enable_data(config, values);
	if (!ret)
		ret = npuq_config_set_data(config, names[DATA], values[DATA]);
	if (ret)
		return ret;
	return set_layers(config, values[LAYER]);
}

static int read_for_worker(struct npuq_config *config, const char *const *values)
{
	struct npuq_text pid = text_trimmed(text_of(values[MASTER_PID] ?: "unknown_pid"));
	struct npuq_text device = text_trimmed(text_of(values[DEVICE_ID] ?: "0"));
	uint32_t dump = false;
	int ret;

	ret = npuq_config_word(names[ENABLE_DUMP], values[ENABLE_DUMP], flag_words, &dump);
	if (ret || !dump)
		return ret;
	for (enum option which = MASTER_PID; which <= DEVICE_ID; which++)
		if (values[which] && strchr(values[which], '/'))
			return refuse("%s: " QUOTED " cannot be part of a folder's name",
				      names[which], values[which]);
	note_ignored(config, values, DATA, EXCEPTION, "in a worker process");
	ret = npuq_config_set_path(config, names[PATH], values[PATH] ?: "/var/log/npu/dump");
	if (!ret)
		ret = enable_data(config, values);
	if (ret)
		return ret;
	config->public.path = npuq_config_text(config, "%s/pid%.*s/device%.*s", config->public.path,
					       TEXT_ARGS(pid), TEXT_ARGS(device));
	return config->public.path ? 0 : -ENOMEM;
}

static int read_options(const struct npuq_option *options, size_t count,
			int (*read)(struct npuq_config *config, const char *const *values),
			const struct npuq_dump_config **out)
{
	struct npuq_config *config = npuq_config_new();
	const char *values[OPTIONS] = {};
	int ret;

	if (!config)
		return -ENOMEM;
	config->from_options = true;
	ret = gather(options, count, values);
	if (!ret)
		ret = npuq_config_set_limits(config, values[MEMORY], values[BUDGET],
					     values[WHEN_BEHIND]);
	if (!ret)
		ret = read(config, values);
	return npuq_config_finish(config, ret, out);
}

int npuq_dump_config_from_options(const struct npuq_option *options, size_t count,
				  const struct npuq_dump_config **out)
{
	return read_options(options, count, read_for_session, out);
}

int npuq_dump_config_for_worker(const struct npuq_option *options, size_t count,
				const struct npuq_dump_config **out)
{
	return read_options(options, count, read_for_worker, out);
}
