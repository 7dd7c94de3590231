// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <endian.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"
#include "common/util.h"
#include "dumpfile/names.h"

const char *npuq_role_name(enum npuq_role role)
{
	static const char *const names[] = { "input", "output", "space", "l1buffer" };

	return (size_t)role < ARRAY_SIZE(names) ? names[role] : "unknown";
}

/* Replaces control characters and those in @banned. */
static void replace_with_underscores(char *text, const char *banned)
{
	for (; *text; text++)
		if ((unsigned char)*text < ' ' || *text == 0x7f || strchr(banned, *text))
			*text = '_';
}

void npuq_dump_sanitise(char *text)
{
	replace_with_underscores(text, " ./\\");
}

/* An empty first field would hide the file. */
static char *name_field(const char *text)
{
	char *field = strdup(text && *text ? text : "unknown");

	if (field)
		npuq_dump_sanitise(field);
	return field;
}

size_t npuq_format_local_time(char stamp[NPUQ_STAMP_SIZE], time_t time)
{
	struct tm local = {};

	localtime_r(&time, &local);
	return strftime(stamp, NPUQ_STAMP_SIZE, "%Y%m%d%H%M%S", &local);
}

static int format_name(char **name, enum npuq_dump_naming naming, const char *type, const char *op,
		       const struct npuq_dump *dump, unsigned int ticks)
{
	uint64_t milliseconds = dump->time_us / 1000 + ticks;
	char stamp[NPUQ_STAMP_SIZE];
	size_t length;

	if (naming == NPUQ_DUMP_NAME_DATA || naming == NPUQ_DUMP_NAME_STATISTICS)
		return asprintf(name, "%s.%s.%u.%u.%016" PRIu64 "%s", type, op, dump->task_id,
				dump->stream_id, dump->time_us + ticks,
				naming == NPUQ_DUMP_NAME_STATISTICS ? ".csv" : "");
	length = npuq_format_local_time(stamp, (time_t)(milliseconds / 1000));
	snprintf(stamp + length, sizeof(stamp) - length, "%03" PRIu64, milliseconds % 1000);
	if (naming == NPUQ_DUMP_NAME_BRIEF)
		return asprintf(name, "exception_info.%u.%u.%s", dump->stream_id, dump->task_id,
				stamp);
	if (naming == NPUQ_DUMP_NAME_CUSTOM)
		return asprintf(name, "%s.custom.%s", op, stamp);
	return asprintf(name, "%s.%s.%u.%s", type, op, dump->task_id, stamp);
}

char *npuq_dump_file_name(enum npuq_dump_naming naming, const struct npuq_dump *dump,
			  unsigned int ticks)
{
	char *type = name_field(dump->op_type), *op = name_field(dump->op_name), *name;

	if (!type || !op || format_name(&name, naming, type, op, dump, ticks) < 0)
		name = NULL;
	free(op);
	free(type);
	return name;
}

/* MurmurHash64A, seeded as GNU's C++ library seeds it for strings. */
static uint64_t hash_text(struct npuq_text whole)
{
	const uint64_t multiplier = 0xc6a4a7935bd1e995;
	const char *text = whole.data;
	size_t left = whole.length;
	uint64_t hash = 0xc70f6907 ^ left * multiplier;

	while (left) {
		size_t take = left < sizeof(hash) ? left : sizeof(hash);
		uint64_t word = 0;

		memcpy(&word, text, take);
		word = le64toh(word);
		if (take == sizeof(word)) {
			word *= multiplier;
			word = (word ^ word >> 47) * multiplier;
		}
		hash = (hash ^ word) * multiplier;
		text += take;
		left -= take;
	}
	hash = (hash ^ hash >> 47) * multiplier;
	return hash ^ hash >> 47;
}

uint64_t npuq_dump_name_hash(enum npuq_dump_naming naming, const char *folder, const char *name)
{
	bool whole_path = naming == NPUQ_DUMP_NAME_DATA || naming == NPUQ_DUMP_NAME_STATISTICS;
	uint64_t hash;
	char *path;

	/* Readers only look the number up, so any will do when memory is short. */
	if (!whole_path || asprintf(&path, "%s/%s", folder, name) < 0)
		return hash_text(text_of(name));
	hash = hash_text(text_of(path));
	free(path);
	return hash;
}

void npuq_model_folder_name(char name[NAME_MAX + 1], struct npuq_text model)
{
	if (model.length > NAME_MAX)
		snprintf(name, NAME_MAX + 1, "%" PRIu64, hash_text(model));
	else
		snprintf(name, NAME_MAX + 1, "%.*s", (int)model.length, model.data ?: "");
	replace_with_underscores(name, "/");
	if (!name[0])
		name[1] = '\0';
	if (!name[0] || name[0] == '.')
		name[0] = '_';
}
