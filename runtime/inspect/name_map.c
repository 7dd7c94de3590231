// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stdio.h>
#include <string.h>

#include "common/error.h"
#include "common/text.h"
#include "dumpfile/names.h"
#include "inspect/name_map.h"

static const char *as_in_files(struct npuq_name_map *map, const char *name)
{
	struct npuq_text trimmed = text_trimmed(text_of(name));
	char *copy = npuq_arena_text(&map->arena, trimmed.data ?: "", trimmed.length);

	if (copy)
		npuq_dump_sanitise(copy);
	return copy;
}

static size_t count_stars(const char *name)
{
	size_t count = 0;

	for (; *name; name++)
		count += *name == '*';
	return count;
}

static int add_rule(struct npuq_name_map *map, struct npuq_name_pair pair)
{
	struct npuq_name_rule *rule = &map->rules[map->count];
	struct npuq_table_entry *entry;
	size_t known = map->exact.entries.count;

	*rule = (struct npuq_name_rule){ as_in_files(map, pair.tested),
					 as_in_files(map, pair.reference) };
	if (!rule->tested || !rule->reference)
		return npuq_fail_nomem();
	if (!*rule->tested || !*rule->reference)
		return npuq_fail(-EINVAL, "the name map: pair %zu has an empty name",
				 map->count + 1);
	if (count_stars(rule->tested) > 1 ||
	    count_stars(rule->tested) != count_stars(rule->reference))
		return npuq_fail(-EINVAL,
				 "the name map: '%.200s' and '%.200s' need one '*' each, or none",
				 pair.tested, pair.reference);
	map->count++;
	if (count_stars(rule->tested))
		return array_push(&map->patterns, rule) ? npuq_fail_nomem() : 0;
	entry = npuq_table_intern(&map->exact, text_of(rule->tested));
	if (!entry)
		return -ENOMEM;
	if (map->exact.entries.count == known)
		return npuq_fail(-EINVAL, "the name map: '%.200s' is there twice", pair.tested);
	entry->value = rule - map->rules;
	return 0;
}

int npuq_name_map_init(struct npuq_name_map *map, const struct npuq_compare_opts *opts)
{
	int ret = 0;

	map->rules = arena_new(&map->arena, struct npuq_name_rule, opts->name_map_count);
	if (!map->rules)
		return npuq_fail_nomem();
	for (size_t i = 0; i < opts->name_map_count && !ret; i++)
		ret = add_rule(map, opts->name_map[i]);
	return ret;
}

void npuq_name_map_free(struct npuq_name_map *map)
{
	npuq_table_free(&map->exact);
	npuq_table_free(&map->given);
	array_free(&map->patterns);
	npuq_arena_free(&map->arena);
}

/* Also finds what the '*' stands for. */
static bool matches(const char *pattern, const char *name, struct npuq_text *middle)
{
	size_t before = strcspn(pattern, "*"), after = strlen(pattern + before + 1);
	size_t length = strlen(name);

	if (length < before + after || strncmp(name, pattern, before) != 0 ||
	    strcmp(name + length - after, pattern + before + 1) != 0)
		return false;
	*middle = (struct npuq_text){ name + before, length - before - after };
	return true;
}

int npuq_name_map_apply(struct npuq_name_map *map, const char **name)
{
	struct npuq_text own = { *name, strlen(*name) };
	const struct npuq_table_entry *entry = npuq_table_next(&map->exact, own, NULL);
	struct npuq_name_rule *rule = entry ? &map->rules[entry->value] : NULL;
	struct npuq_text middle = { "" };
	const char *star;
	char *given;

	for (size_t i = 0; i < map->patterns.count && !rule; i++)
		if (matches(map->patterns.items[i]->tested, *name, &middle))
			rule = map->patterns.items[i];
	if (!rule)
		return 0;
	rule->used = true;
	star = strchrnul(rule->reference, '*');
	if (asprintf(&given, "%.*s%.*s%s", (int)(star - rule->reference), rule->reference,
		     (int)middle.length, middle.data, star + (*star == '*')) < 0)
		return npuq_fail_nomem();
	entry = npuq_table_intern(&map->given, text_of(given));
	free(given);
	if (!entry)
		return -ENOMEM;
	*name = entry->key.data;
	return 0;
}

int npuq_name_map_give_way(struct npuq_name_map *map, const char **name)
{
	struct npuq_text own = { *name, strlen(*name) };
	char *other;

	if (!npuq_table_next(&map->given, own, NULL))
		return 0;
	/* No file's name has a slash. */
	other = npuq_arena_alloc(&map->arena, own.length + sizeof("/"), 1);
	if (!other)
		return npuq_fail_nomem();
	sprintf(other, "/%s", *name);
	*name = other;
	return 0;
}
