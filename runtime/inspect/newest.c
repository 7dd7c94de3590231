// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Which of a tree's folders hold its newest run. Each process names a folder by the time at which it
 * started, so one run of a pipeline may have several. What tells of another run is a model that was
 * on the same device before, and had ended.
 */
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "inspect/pairing.h"

/* One model's dumps on one device in one folder. */
struct stay {
	uint64_t stamp;
	const struct npuq_dump_entry *entry;
	uint64_t first_time, last_time;
};

typedef array_of(struct stay) stay_array;

static int by_model(const struct stay *a, const struct stay *b)
{
	return ORDER(a->entry->device, b->entry->device) ?:
							   strcmp(a->entry->model, b->entry->model);
}

static int newest_first(const void *left, const void *right)
{
	return ORDER(((const struct stay *)right)->stamp, ((const struct stay *)left)->stamp);
}

static int by_model_then_newest(const void *left, const void *right)
{
	return by_model(left, right) ?: newest_first(left, right);
}

/* Joins @stay to the last of @stays, if the two are the same. */
static bool extend_last(stay_array *stays, const struct stay *stay)
{
	struct stay *last = stays->count ? &stays->items[stays->count - 1] : NULL;

	if (!last || by_model_then_newest(last, stay))
		return false;
	last->first_time = MIN(last->first_time, stay->first_time);
	last->last_time = MAX(last->last_time, stay->last_time);
	return true;
}

static int list_stays(const struct npuq_dump_tree *tree, stay_array *stays)
{
	size_t count;

	for (size_t i = 0; i < tree->files.count; i++) {
		const struct npuq_tree_file *file = tree->files.items[i];
		struct stay stay = { npuq_run_stamp(file->entry.relative_path), &file->entry,
				     file->fields.time, file->fields.time };

		if (stay.stamp && !extend_last(stays, &stay) && array_push(stays, stay))
			return npuq_fail_nomem();
	}
	array_sort(stays, by_model_then_newest);
	count = stays->count;
	stays->count = 0;
	for (size_t i = 0; i < count; i++)
		if (!extend_last(stays, &stays->items[i]))
			stays->items[stays->count++] = stays->items[i];
	return 0;
}

/* Finds the newest folder that a later one repeats, and that one. Both are 0 if there is none. */
static void find_repeat(const stay_array *stays, uint64_t *earlier, uint64_t *later)
{
	uint64_t began = 0;

	*earlier = *later = 0;
	for (size_t i = 0; i < stays->count; i++) {
		const struct stay *stay = &stays->items[i];
		bool same_model = i && !by_model(stay - 1, stay);

		if (same_model && stay->last_time <= began && stay->stamp > *earlier) {
			*earlier = stay->stamp;
			*later = stay[-1].stamp;
		}
		began = same_model ? MIN(began, stay->first_time) : stay->first_time;
	}
}

static time_t seconds_of(uint64_t stamp)
{
	struct tm time = { (int)(stamp % 100),
			   (int)(stamp / 100 % 100),
			   (int)(stamp / 10000 % 100),
			   (int)(stamp / 1000000 % 100),
			   (int)(stamp / 100000000 % 100) - 1,
			   (int)(stamp / 10000000000) - 1900 };

	return timegm(&time);
}

int npuq_find_newest_run(const struct npuq_dump_tree *tree, struct npuq_newest_run *out)
{
	stay_array stays = {};
	uint64_t earlier, later;
	time_t longest = -1;
	int ret = list_stays(tree, &stays);

	*out = (struct npuq_newest_run){};
	if (ret || !stays.count) {
		array_free(&stays);
		return ret;
	}
	find_repeat(&stays, &earlier, &later);
	array_sort(&stays, newest_first);
	out->last = stays.items[0].stamp;
	out->first = later ?: stays.items[stays.count - 1].stamp;
	/* Between the two, the runs part at the longest pause. */
	for (size_t i = 1; i < stays.count && stays.items[i].stamp >= earlier; i++) {
		uint64_t after = stays.items[i - 1].stamp;
		time_t pause = seconds_of(after) - seconds_of(stays.items[i].stamp);

		if (after <= later && pause > longest) {
			longest = pause;
			out->first = after;
		}
	}
	for (size_t i = 1; i < stays.count; i++)
		out->earlier_folders += stays.items[i].stamp < out->first &&
					stays.items[i].stamp != stays.items[i - 1].stamp;
	array_free(&stays);
	return 0;
}
