// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Applying dump_list to a model, once, so that running an operator looks at no name. */
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "common/arena.h"
#include "common/array.h"
#include "common/table.h"
#include "common/text.h"
#include "config/config.h"

struct selection {
	struct npuq_dump_selection public;
	struct npuq_arena arena;
	array_of(const char *) unmatched;
};

struct selector {
	struct selection *selection;
	const struct npuq_dbg *dbg;
	struct npuq_dump_choice *ops;
	uint32_t count;
	/* The entry at hand. */
	const json_t *entry;
	size_t entry_index;
	bool everything;
	/* Each has room for every operator. */
	uint32_t *found, *ends;
	/* How many ranges open at each operator, less those that have just closed. */
	int32_t *range_steps;
	/* Filled only if a type is blacklisted. */
	struct npuq_table types;
	bool has_types;
};

static __printf(2, 3) int note_unmatched(struct selection *selection, const char *format, ...)
{
	char line[400];
	const char *kept;
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	kept = npuq_arena_text(&selection->arena, line, strlen(line));
	return kept ? array_push(&selection->unmatched, kept) : npuq_fail_nomem();
}

static int report(struct selector *selector, const char *key, size_t index, const char *name,
		  const char *problem)
{
	/* Such a model names its operators as they begin. */
	if (!selector->count)
		return 0;
	return note_unmatched(selector->selection, "dump_list[%zu].%s[%zu]: " QUOTED " %s",
			      selector->entry_index, key, index, name, problem);
}

static void mark(struct selector *selector, size_t found, bool watched)
{
	while (found--) {
		struct npuq_dump_choice *op = &selector->ops[selector->found[found]];

		*(watched ? &op->watched : &op->selected) = true;
	}
}

static int mark_names(struct selector *selector, const char *key, bool watched)
{
	json_t *item;
	size_t i;

	json_array_foreach(json_object_get(selector->entry, key), i, item) {
		const char *name = json_string_value(item);
		size_t own, fused;

		own = npuq_dbg_find_name(selector->dbg, name, selector->found, selector->count);
		mark(selector, own, watched);
		fused = npuq_dbg_find_original(selector->dbg, name, selector->found,
					       selector->count);
		mark(selector, fused, watched);
		if (!own && !fused && report(selector, key, i, name, "matches no operator"))
			return -ENOMEM;
	}
	return 0;
}

/*
 * A range opens at a task with its first name, and takes in the next run of tasks with its last. It
 * can open again, but never after an end that came first or a begin straight after an end.
 */
static int mark_range(struct selector *selector, size_t index, const json_t *range)
{
	const char *begin = json_string_value(json_object_get(range, "begin"));
	const char *end = json_string_value(json_object_get(range, "end"));
	uint32_t *begins = selector->found, *ends = selector->ends;
	size_t begin_count = npuq_dbg_find_name(selector->dbg, begin, begins, selector->count);
	size_t end_count = npuq_dbg_find_name(selector->dbg, end, ends, selector->count);

	for (size_t i = 0, j = 0; i < begin_count && (j == end_count || ends[j] >= begins[i]);) {
		uint32_t last = j < end_count ? ends[j++] : selector->count - 1;

		while (j < end_count && ends[j] == last + 1)
			last = ends[j++];
		selector->range_steps[begins[i]]++;
		selector->range_steps[last + 1]--;
		while (i < begin_count && begins[i] <= last)
			i++;
		if (i < begin_count && begins[i] == last + 1)
			break;
	}
	if (!begin_count)
		return report(selector, "opname_range", index, begin, "matches no operator");
	if (!end_count)
		return report(selector, "opname_range", index, end,
			      "matches no operator, so the range runs to the model's end");
	if (ends[0] < begins[0])
		return report(selector, "opname_range", index, end,
			      "comes before the range's begin, so it selects nothing");
	return 0;
}

static int index_types(struct selector *selector)
{
	selector->has_types = true;
	for (uint32_t i = 0; i < selector->count; i++) {
		struct npuq_dbg_op *op;
		int ret = npuq_dbg_op_read(selector->dbg, i, &op);

		if (ret)
			return ret;
		ret = npuq_table_add(&selector->types, op->type, i);
		npuq_dbg_op_free(op);
		if (ret)
			return ret;
	}
	return npuq_table_link(&selector->types);
}

/* Returns false if one is past what a mask can hold. */
static bool drop_positions(struct selector *selector, size_t found, const json_t *positions)
{
	uint64_t inputs = 0, outputs = 0;
	bool all_fit = true;
	json_t *position;
	size_t i;

	json_array_foreach(positions, i, position) {
		uint32_t index;
		bool output;

		if (npuq_config_position(json_string_value(position), &output, &index) &&
		    index < 64)
			*(output ? &outputs : &inputs) |= 1ULL << index;
		else
			all_fit = false;
	}
	while (found--) {
		selector->ops[selector->found[found]].dropped_inputs |= inputs;
		selector->ops[selector->found[found]].dropped_outputs |= outputs;
	}
	return all_fit;
}

static int apply_blacklist(struct selector *selector, const char *key, bool by_type)
{
	json_t *item;
	size_t i;

	json_array_foreach(json_object_get(selector->entry, key), i, item) {
		const char *name = json_string_value(json_object_get(item, "name"));
		size_t found;
		int ret;

		if (!name || !*name)
			continue;
		ret = by_type && !selector->has_types ? index_types(selector) : 0;
		if (ret)
			return ret;
		if (by_type)
			found = npuq_table_find(&selector->types, text_of(name), selector->found,
						selector->count);
		else
			found = npuq_dbg_find_name(selector->dbg, name, selector->found,
						   selector->count);
		if (!found)
			ret = report(selector, key, i, name, "matches no operator");
		else if (!drop_positions(selector, found, json_object_get(item, "pos")))
			ret = report(selector, key, i, name, "keeps its tensors from number 64 on");
		if (ret)
			return ret;
	}
	return 0;
}

static int apply_entry(struct selector *selector)
{
	json_t *ranges = json_object_get(selector->entry, "opname_range");
	int ret;

	if (!json_object_get(selector->entry, "layer") && !json_array_size(ranges))
		selector->everything = true;
	ret = mark_names(selector, "layer", false);
	if (!ret)
		ret = mark_names(selector, "watcher_nodes", true);
	for (size_t i = 0; !ret && i < json_array_size(ranges); i++)
		ret = mark_range(selector, i, json_array_get(ranges, i));
	if (!ret)
		ret = apply_blacklist(selector, "optype_blacklist", true);
	if (ret)
		return ret;
	return apply_blacklist(selector, "opname_blacklist", false);
}

static int apply_entries(struct selector *selector, const json_t *entries, const char *file_name)
{
	struct npuq_text own_name = npuq_dbg_model_name(selector->dbg);
	bool any = false;
	int32_t open_ranges = 0;
	int ret = 0;

	selector->everything = !entries;
	for (size_t i = 0; !ret && i < json_array_size(entries); i++) {
		const char *model;

		selector->entry = json_array_get(entries, i);
		selector->entry_index = i;
		model = json_string_value(json_object_get(selector->entry, "model_name"));
		if (model && !text_equal(text_of(model), own_name) &&
		    !text_equal(text_of(model), text_of(file_name)))
			continue;
		any = true;
		ret = apply_entry(selector);
	}
	for (uint32_t i = 0; i < selector->count; i++) {
		open_ranges += selector->range_steps[i];
		selector->ops[i].selected |= selector->everything || open_ranges;
	}
	if (ret || any || !entries)
		return ret;
	if (file_name && *file_name && !text_equal(text_of(file_name), own_name))
		return note_unmatched(selector->selection,
				      "dump_list: no model_name is '%.*s' or " QUOTED,
				      TEXT_ARGS(own_name), file_name);
	return note_unmatched(selector->selection, "dump_list: no model_name is '%.*s'",
			      TEXT_ARGS(own_name));
}

int npuq_dump_select(const struct npuq_dump_config *config, const struct npuq_dbg *dbg,
		     const char *file_name, const struct npuq_dump_selection **out)
{
	struct selection *selection = calloc(1, sizeof(*selection));
	struct selector selector = { selection, dbg, .count = npuq_dbg_op_count(dbg) };
	struct npuq_arena scratch = {};
	int ret = 0;

	if (!selection)
		return npuq_fail_nomem();
	selector.ops = arena_new(&selection->arena, struct npuq_dump_choice, selector.count);
	selector.found = arena_new(&scratch, uint32_t, selector.count);
	selector.ends = arena_new(&scratch, uint32_t, selector.count);
	selector.range_steps = arena_new(&scratch, int32_t, selector.count + 1UL);
	if (!selector.ops || !selector.found || !selector.ends || !selector.range_steps)
		ret = npuq_fail_nomem();
	if (!ret && config->models)
		ret = apply_entries(&selector, npuq_config_of(config)->entries, file_name);
	if (!ret)
		ret = array_push(&selection->unmatched, NULL);
	npuq_table_free(&selector.types);
	npuq_arena_free(&scratch);
	selection->public =
		(struct npuq_dump_selection){ selector.ops, selector.count, selector.everything,
					      selection->unmatched.items };
	if (ret)
		npuq_dump_selection_free(&selection->public);
	else
		*out = &selection->public;
	return ret;
}

void npuq_dump_selection_free(const struct npuq_dump_selection *public)
{
	struct selection *selection;

	if (!public)
		return;
	selection = container_of(public, struct selection, public);
	npuq_arena_free(&selection->arena);
	array_free(&selection->unmatched);
	free(selection);
}
