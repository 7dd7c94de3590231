// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* A configuration's life, and the values that files and options spell alike. */
#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/text.h"
#include "config/config.h"

#define MAX_PATH_LENGTH 512
#define DEFAULT_MEMORY (256 << 20)
#define MIN_MEMORY (64 << 10)
#define MAX_SIZE (1ULL << 60)

const char *npuq_exception_level_name(enum npuq_exception_level level)
{
	static const char *const names[] = { NULL, "brief", "norm", "detail" };

	return (size_t)level < ARRAY_SIZE(names) ? names[level] : NULL;
}

static struct npuq_config *allocate(const struct npuq_config *like)
{
	struct npuq_config *config = malloc(sizeof(*config));
	json_t *texts = json_array();

	if (!config || !texts) {
		json_decref(texts);
		free(config);
		npuq_set_error(-ENOMEM, "out of memory");
		return NULL;
	}
	/* The counters are left out, since other threads may be changing them. */
	*config = (struct npuq_config){
		.public = like->public,
		.references = 1,
		.texts = texts,
		.notes = like->notes,
		.vendor_only = like->vendor_only,
		.document = like->document,
		.entries = like->entries,
		.step_count = like->step_count,
		.from_options = like->from_options,
		.decisive = like->decisive,
		.absolute_path = like->absolute_path,
		.started = like->started,
		.counters = like->counters,
	};
	memcpy(config->steps, like->steps, sizeof(config->steps));
	config->public.notes = config->notes.lines;
	config->public.vendor_only = config->vendor_only.lines;
	return config;
}

struct npuq_config *npuq_config_new(void)
{
	static const struct npuq_config defaults = {
		.public = { .steps = "", .outputs = true, .memory = DEFAULT_MEMORY, .worker = -1 },
	};

	return allocate(&defaults);
}

struct npuq_config *npuq_config_derive(struct npuq_config *parent)
{
	struct npuq_config *config = allocate(parent);

	if (config)
		config->parent = npuq_config_get(parent);
	return config;
}

struct npuq_config *npuq_config_get(struct npuq_config *config)
{
	if (config)
		config->references++;
	return config;
}

void npuq_config_put(struct npuq_config *config)
{
	while (config && !--config->references) {
		struct npuq_config *parent = config->parent;

		if (!parent) {
			json_decref(config->entries);
			json_decref(config->document);
		}
		json_decref(config->texts);
		free(config);
		config = parent;
	}
}

void npuq_dump_config_free(const struct npuq_dump_config *config)
{
	if (config)
		npuq_config_put(npuq_config_of(config));
}

int npuq_config_finish(struct npuq_config *config, int ret, const struct npuq_dump_config **out)
{
	if (ret)
		npuq_config_put(config);
	else
		*out = &config->public;
	return ret;
}

static __printf(2, 0) const
	char *keep_text(struct npuq_config *config, const char *format, va_list args)
{
	json_t *string = NULL;
	char *text;

	/* A path need not be UTF-8. */
	if (vasprintf(&text, format, args) >= 0) {
		string = json_string_nocheck(text);
		free(text);
	}
	if (!json_array_append_new(config->texts, string))
		return json_string_value(string);
	npuq_set_error(-ENOMEM, "out of memory");
	return NULL;
}

const char *npuq_config_text(struct npuq_config *config, const char *format, ...)
{
	const char *text;
	va_list args;

	va_start(args, format);
	text = keep_text(config, format, args);
	va_end(args);
	return text;
}

void npuq_config_note(struct npuq_config *config, struct npuq_notes *notes, const char *format, ...)
{
	const char *line;
	va_list args;

	if (notes->count == NPUQ_MAX_NOTES) {
		notes->lines[NPUQ_MAX_NOTES - 1] = "there are more notes than these";
		return;
	}
	va_start(args, format);
	line = keep_text(config, format, args);
	va_end(args);
	notes->lines[notes->count++] = line ?: "a note was lost for want of memory";
}

void npuq_config_announce(const struct npuq_config *config)
{
	for (size_t i = 0; i < config->notes.count; i++)
		npuq_log(NPUQ_LOG_WARNING, "%s", config->notes.lines[i]);
	for (size_t i = 0; i < config->vendor_only.count; i++)
		npuq_log(NPUQ_LOG_WARNING, "only CANN's runtime can honour %s",
			 config->vendor_only.lines[i]);
}

int npuq_config_word(const char *key, const char *text, const struct npuq_word *words,
		     uint32_t *out)
{
	struct npuq_text typed = text_trimmed(text_of(text));
	char allowed[256];
	size_t length = 0;

	if (!text)
		return 0;
	for (const struct npuq_word *word = words; word->text; word++) {
		if (text_is_word(typed, word->text)) {
			*out = word->value;
			return 0;
		}
		length += snprintf(allowed + length, sizeof(allowed) - length, "%s%s",
				   word == words ? "" : (word[1].text ? ", " : " or "), word->text);
	}
	return refuse("%s: " QUOTED " is not %s", key, text, allowed);
}

/* Reads digits only, and moves @text past them. False if there are none, or past 2^64 - 1. */
static bool take_number(const char **text, uint64_t *out)
{
	char *end;

	if (!isdigit((unsigned char)**text))
		return false;
	errno = 0;
	*out = strtoull(*text, &end, 10);
	*text = end;
	return !errno;
}

static const char *after_address(const char *path)
{
	const char *at = path;
	uint64_t part;

	for (const char *separator = "...:"; *separator; separator++)
		if (!take_number(&at, &part) || part > UINT8_MAX || *at++ != *separator)
			return path;
	return at;
}

static const char *keep_trimmed(struct npuq_config *config, const char *text)
{
	struct npuq_text trimmed = text_trimmed(text_of(text));

	return npuq_config_text(config, "%.*s", (int)trimmed.length, trimmed.data ?: "");
}

int npuq_config_set_path(struct npuq_config *config, const char *key, const char *text)
{
	const char *path;

	if (!text)
		return refuse("%s: missing", key);
	text = keep_trimmed(config, text);
	if (!text)
		return -ENOMEM;
	path = after_address(text);
	if (!*path)
		return refuse("%s: empty", key);
	if (strlen(text) > MAX_PATH_LENGTH)
		return refuse("%s: longer than %d bytes", key, MAX_PATH_LENGTH);
	if (path != text)
		note(config, "%s: nothing is sent to %.*s; dumps are written on this host, in %s",
		     key, (int)(path - text - 1), text, path);
	if (*path == '~' || strchr(path, '$'))
		note(config, "%s: ~ and $ are not expanded, and become part of a folder's name",
		     key);
	config->public.path = path;
	return 0;
}

static int take_step_item(const char **text, struct npuq_step_range *range)
{
	const char *item = *text;
	int length = (int)MIN(strcspn(item, "|"), 200);
	bool good = take_number(text, &range->first);

	range->last = range->first;
	if (good && **text == '-') {
		++*text;
		good = take_number(text, &range->last);
	}
	if (!good || (**text && **text != '|'))
		return refuse(
			"'%.*s' is not N or A-B, in digits below 2^64; join items with |, without spaces",
			length, item);
	return range->first > range->last ? refuse("'%.*s' is reversed", length, item) : 0;
}

int npuq_config_set_steps(struct npuq_config *config, const char *key, const char *text)
{
	size_t count = 0;
	const char *at;

	text = keep_trimmed(config, text);
	if (!text)
		return -ENOMEM;
	if (!*text || !strcasecmp(text, "None"))
		return 0;
	at = text;
	do {
		if (count == NPUQ_MAX_STEP_ITEMS)
			return refuse("%s: more than %d items", key, NPUQ_MAX_STEP_ITEMS);
		if (take_step_item(&at, &config->steps[count]))
			return refuse("%s[%zu]: %s", key, count, npuq_last_error());
		count++;
	} while (*at++);
	config->step_count = count;
	config->public.steps = text;
	return 0;
}

bool npuq_dump_config_has_step(const struct npuq_dump_config *public, uint64_t step)
{
	const struct npuq_config *config = npuq_config_of(public);

	for (size_t i = 0; i < config->step_count; i++)
		if (step >= config->steps[i].first && step <= config->steps[i].last)
			return true;
	return !config->step_count;
}

int npuq_config_set_mode(struct npuq_config *config, const char *key, const char *text)
{
	enum {
		INPUTS = 1,
		OUTPUTS = 2
	};
	static const struct npuq_word modes[] = {
		{ "input", INPUTS },
		{ "output", OUTPUTS },
		{ "all", INPUTS | OUTPUTS },
		{},
	};
	uint32_t mode = OUTPUTS;
	int ret = npuq_config_word(key, text, modes, &mode);

	config->public.inputs = mode & INPUTS;
	config->public.outputs = mode & OUTPUTS;
	return ret;
}

int npuq_config_set_data(struct npuq_config *config, const char *key, const char *text)
{
	static const struct npuq_word forms[] = { { "tensor" },
						  { "stats", NPUQ_STATS_DEFAULT },
						  {} };
	uint32_t columns = 0;
	int ret = npuq_config_word(key, text, forms, &columns);

	config->public.statistics = columns;
	return ret;
}

static int read_size(const char *key, const char *text, uint64_t least, uint64_t *out)
{
	static const struct npuq_word units[] = {
		{ "", 0 },   { "K", 10 },   { "KiB", 10 }, { "M", 20 },	  { "MiB", 20 },
		{ "G", 30 }, { "GiB", 30 }, { "T", 40 },   { "TiB", 40 }, {},
	};
	const char *at = text_trimmed(text_of(text)).data;
	uint32_t shift = 0;
	uint64_t size;

	if (!text)
		return 0;
	if (!take_number(&at, &size) || npuq_config_word(key, at, units, &shift) ||
	    size > MAX_SIZE >> shift || size << shift < least)
		return refuse("%s: " QUOTED " is not a size such as 512M, of at least %" PRIu64,
			      key, text, least);
	*out = size << shift;
	return 0;
}

int npuq_config_set_limits(struct npuq_config *config, const char *memory, const char *budget,
			   const char *when_behind)
{
	static const struct npuq_word policies[] = { { "wait", false }, { "drop", true }, {} };
	uint32_t drop = false;

	if (read_size("npuq_memory", memory, MIN_MEMORY, &config->public.memory) ||
	    read_size("npuq_budget", budget, 1, &config->public.budget) ||
	    npuq_config_word("npuq_when_behind", when_behind, policies, &drop))
		return -EINVAL;
	config->public.drop = drop;
	return 0;
}

bool npuq_config_position(const char *text, bool *output, uint32_t *index)
{
	const char *word;
	uint64_t number;

	*output = tolower((unsigned char)*text) == 'o';
	word = *output ? "output" : "input";
	if (strncasecmp(text, word, strlen(word)) != 0)
		return false;
	text += strlen(word);
	if (!take_number(&text, &number) || *text || number > UINT32_MAX)
		return false;
	*index = number;
	return true;
}
