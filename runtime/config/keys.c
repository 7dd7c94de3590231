// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <ctype.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "common/text.h"
#include "config/keys.h"

#define MAX_KEY 48
#define PLACE_SIZE 160

struct key {
	const char *name;
	enum {
		STRING,
		STRINGS,
		OBJECTS
	} type;
	const struct key *members;
};

static const struct key blacklist_keys[] = { { "name" }, { "pos", STRINGS }, {} };
static const struct key range_keys[] = { { "begin" }, { "end" }, {} };

static const struct key entry_keys[] = {
	{ "model_name" },
	{ "layer", STRINGS },
	{ "watcher_nodes", STRINGS },
	{ "optype_blacklist", OBJECTS, blacklist_keys },
	{ "opname_blacklist", OBJECTS, blacklist_keys },
	{ "opname_range", OBJECTS, range_keys },
	{},
};

static const struct key dump_keys[] = {
	{ "dump_path" },	{ "dump_list", OBJECTS, entry_keys },
	{ "dump_mode" },	{ "dump_op_switch" },
	{ "dump_data" },	{ "dump_stats", STRINGS },
	{ "dump_level" },	{ "dump_step" },
	{ "dump_debug" },	{ "dump_scene" },
	{ "dump_kernel_data" }, { "dump_status" },
	{ "npuq_memory" },	{ "npuq_budget" },
	{ "npuq_when_behind" }, {},
};

static size_t fold(char out[MAX_KEY], const char *key)
{
	size_t length = 0;

	for (; *key && length < MAX_KEY; key++)
		if (!strchr("_-. \t", *key))
			out[length++] = (char)tolower((unsigned char)*key);
	return length;
}

unsigned int npuq_key_distance(const char *typed, const char *known)
{
	uint8_t cost[MAX_KEY + 1][MAX_KEY + 1];
	char a[MAX_KEY], b[MAX_KEY];
	size_t rows = fold(a, typed), columns = fold(b, known);

	for (size_t i = 0; i <= rows; i++) {
		for (size_t j = 0; j <= columns; j++) {
			size_t best = i + j;

			if (i && j) {
				best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
				best = MIN(best,
					   (size_t)cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
			}
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				best = MIN(best, cost[i - 2][j - 2] + 1U);
			cost[i][j] = best;
		}
	}
	return cost[rows][columns];
}

/* "step" for dump_step, "model" for model_name and "layer_names" for layer count as near too. */
static unsigned int distance_to(const char *typed, const char *known)
{
	const char *underscore = strchr(known, '_');
	size_t length = strlen(typed), known_length = strlen(known);
	unsigned int distance = npuq_key_distance(typed, known);

	/* However it is put, a list of layers that is ignored dumps the whole model. */
	if (!strcmp(known, "layer") && strcasestr(typed, known))
		return MIN(distance, NPUQ_NEAR_MISS);
	if (underscore ? !npuq_key_distance(typed, underscore + 1) ||
				 (length == (size_t)(underscore - known) && known[0] != 'd' &&
				  !strncasecmp(typed, known, length)) :
			 length > known_length && !strncasecmp(typed, known, known_length))
		return MIN(distance, NPUQ_NEAR_MISS);
	return distance;
}

static const struct key *nearest(const struct key *keys, const char *typed, unsigned int *distance)
{
	const struct key *best = keys;

	for (*distance = UINT_MAX; keys->name; keys++) {
		unsigned int its = distance_to(typed, keys->name);

		if (its < *distance) {
			*distance = its;
			best = keys;
		}
	}
	return best;
}

static const struct key *find(const struct key *keys, const char *typed)
{
	for (; keys->name; keys++)
		if (is_key(typed, keys->name))
			return keys;
	return NULL;
}

static int judge_unknown(struct npuq_config *config, const struct key *keys, const char *place,
			 const char *typed)
{
	const char *name = text_trimmed(text_of(typed)).data;
	unsigned int distance;
	const struct key *near = nearest(keys, name, &distance);

	if (keys != entry_keys && find(entry_keys, name))
		return refuse("%s%s: belongs in an entry of dump_list", place, name);
	if (keys == dump_keys && isalpha((unsigned char)*name) && strcasestr(name, "layer"))
		return refuse("%.200s: unknown key; did you mean layer, in an entry of dump_list?",
			      name);
	/* JSON has no comments, so people switch a key off as "#layer" or "_layer". */
	if (distance <= NPUQ_NEAR_MISS && isalpha((unsigned char)*name))
		return refuse("%s%.200s: unknown key; did you mean %s?", place, name, near->name);
	if (find(dump_keys, name))
		note(config, "%s%s: ignored; it belongs directly in dump", place, name);
	else
		note(config, "%s%.200s: unknown key, ignored; the nearest known one is %s", place,
		     name, near->name);
	return 0;
}

static int read_object(struct npuq_config *config, const struct key *keys, const char *place,
		       json_t *from, json_t *to);

static int read_string(json_t *value)
{
	struct npuq_text text = text_trimmed(text_of(json_string_value(value)));

	if (text.length != json_string_length(value) &&
	    json_string_setn(value, text.data, text.length))
		return npuq_fail_nomem();
	return 0;
}

static int read_item(struct npuq_config *config, const struct key *key, const char *place,
		     json_t *array, size_t index)
{
	json_t *item = json_array_get(array, index), *clean;
	char inner[PLACE_SIZE];
	int ret;

	if (json_typeof(item) != (key->type == STRINGS ? JSON_STRING : JSON_OBJECT))
		return refuse("%s%s[%zu]: not %s", place, key->name, index,
			      key->type == STRINGS ? "a string" : "an object");
	if (key->type == STRINGS)
		return read_string(item);
	clean = json_object();
	if (!clean)
		return npuq_fail_nomem();
	snprintf(inner, sizeof(inner), "%s%s[%zu].", place, key->name, index);
	ret = read_object(config, key->members, inner, item, clean);
	json_array_set_new(array, index, clean);
	return ret;
}

static int read_value(struct npuq_config *config, const struct key *key, const char *place,
		      json_t *value)
{
	int ret = 0;

	if (key->type == STRING)
		return json_is_string(value) ? read_string(value) :
					       refuse("%s%s: not a string", place, key->name);
	if (!json_is_array(value))
		return refuse("%s%s: not an array", place, key->name);
	for (size_t i = 0; !ret && i < json_array_size(value); i++)
		ret = read_item(config, key, place, value, i);
	return ret;
}

static int read_object(struct npuq_config *config, const struct key *keys, const char *place,
		       json_t *from, json_t *to)
{
	const char *typed;
	json_t *value;

	json_object_foreach(from, typed, value) {
		const struct key *key = find(keys, typed);
		int ret;

		if (!key)
			ret = judge_unknown(config, keys, place, typed);
		else if (json_object_get(to, key->name))
			ret = refuse("%s%s: given twice, in different spellings", place, key->name);
		else if (json_object_set(to, key->name, value))
			ret = npuq_fail_nomem();
		else
			ret = read_value(config, key, place, value);
		if (ret)
			return ret;
	}
	return 0;
}

int npuq_config_read_keys(struct npuq_config *config, json_t *file)
{
	json_t *value, *dump = NULL;
	const char *typed;

	if (!json_is_object(file))
		return refuse("the file must hold an object, such as {\"dump\": {...}}");
	json_object_foreach(file, typed, value) {
		if (!is_key(typed, "dump")) {
			if (npuq_key_distance(typed, "dump") <= 1 || find(dump_keys, typed) ||
			    strcasestr(typed, "dump"))
				note(config, "%.200s: ignored; settings belong inside \"dump\"",
				     typed);
			continue;
		}
		if (dump)
			return refuse("dump: given twice, in different spellings");
		dump = value;
	}
	if (dump && !json_is_object(dump))
		return refuse("dump: not an object");
	if (!json_object_size(dump))
		return 0;
	config->document = json_object();
	if (!config->document)
		return npuq_fail_nomem();
	return read_object(config, dump_keys, "", dump, config->document);
}
