/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The inside of a dump configuration, and what its sources share. */
#ifndef NPUQ_CONFIG_CONFIG_H
#define NPUQ_CONFIG_CONFIG_H

#include <stdatomic.h>

#include <jansson.h>
#include <npuq/dump_config.h>

#include "common/error.h"

#define NPUQ_MAX_CONFIG_SIZE (10 << 20)
#define NPUQ_MAX_STEP_ITEMS 100
#define NPUQ_MAX_NOTES 32

/* A user's text in an error, cut so that the cause still fits after it. */
#define QUOTED "'%.200s'"

#define refuse(...) npuq_fail(-EINVAL, __VA_ARGS__)

struct npuq_step_range {
	uint64_t first, last;
};

struct npuq_notes {
	const char *lines[NPUQ_MAX_NOTES + 1];
	size_t count;
};

enum npuq_loss {
	NPUQ_LOST_BEHIND,
	NPUQ_LOST_OVER_BUDGET,
	NPUQ_LOST_FAILED,
	NPUQ_LOSSES
};

struct npuq_loss_counts {
	uint64_t lost[NPUQ_LOSSES], first_step, last_step;
	/* Names their file: processes in different pid namespaces can share a folder. */
	uint32_t tag;
};

/* What became of this process's dumps under one application of a configuration. */
struct npuq_counters {
	/* The configuration that holds it. */
	struct npuq_config *config;
	_Atomic uint64_t spent;
	atomic_bool warned_of_waits, warned_of_file;
	/* The rest belongs to counters.c. */
	bool file_system_known;
	struct npuq_loss_counts counts;
	bool unsaved;
	/* A copy of the counts while they are unsaved, or null. */
	struct npuq_losses *kept;
	struct npuq_counters *next_unsaved;
};

struct npuq_config {
	struct npuq_dump_config public;
	atomic_uint references;
	/* If set, this is a copy with changes, and what it points at is the parent's. */
	struct npuq_config *parent;
	/* Holds the text that the other fields point at. */
	json_t *texts;
	struct npuq_notes notes, vendor_only;

	/* A file's "dump" object, types checked and keys spelt as documented; else null. */
	json_t *document;
	/* dump_list, checked. Null selects everything. */
	json_t *entries;
	struct npuq_step_range steps[NPUQ_MAX_STEP_ITEMS];
	size_t step_count;
	bool from_options;
	/* Options that say yes or no to dumping, as opposed to nothing. */
	bool decisive;

	/* Once in force: where and since when, and with what result. */
	const char *absolute_path;
	time_t started;
	struct npuq_counters *counters;
	struct npuq_counters own_counters;
};

static inline struct npuq_config *npuq_config_of(const struct npuq_dump_config *config)
{
	return container_of(config, struct npuq_config, public);
}

static inline bool npuq_config_dumps_ops(const struct npuq_config *config)
{
	return config && config->public.kind != NPUQ_DUMP_OFF &&
	       config->public.kind != NPUQ_DUMP_EXCEPTION;
}

/* Reads a mask of struct npuq_dump_choice. */
static inline bool npuq_is_dropped(uint64_t dropped, size_t index)
{
	return index < 64 && dropped >> index & 1;
}

/* Both give a value that may be changed until it is shared, or null with the error set. */
struct npuq_config *npuq_config_new(void);
struct npuq_config *npuq_config_derive(struct npuq_config *parent);

/* Both take null. */
struct npuq_config *npuq_config_get(struct npuq_config *config);
void npuq_config_put(struct npuq_config *config);

/* Hands @config to the caller if @ret is 0, and otherwise frees it. Returns @ret. */
int npuq_config_finish(struct npuq_config *config, int ret, const struct npuq_dump_config **out);

/* Formats text that lasts as long as @config. Null, with the error set, if memory is short. */
const char *npuq_config_text(struct npuq_config *config, const char *format, ...) __printf(2, 3);

void npuq_config_note(struct npuq_config *config, struct npuq_notes *notes, const char *format, ...)
	__printf(3, 4);

#define note(config, ...) npuq_config_note(config, &(config)->notes, __VA_ARGS__)

/* The words that a setting takes. A list ends with an empty entry. */
struct npuq_word {
	const char *text;
	uint32_t value;
};

/* Ignores letter case and outer spaces. Null @text leaves @out alone. Errors name @key. */
int npuq_config_word(const char *key, const char *text, const struct npuq_word *words,
		     uint32_t *out);

/* The settings that files and options share. Null @text leaves the default. */
int npuq_config_set_path(struct npuq_config *config, const char *key, const char *text);
int npuq_config_set_steps(struct npuq_config *config, const char *key, const char *text);
int npuq_config_set_mode(struct npuq_config *config, const char *key, const char *text);
int npuq_config_set_data(struct npuq_config *config, const char *key, const char *text);
int npuq_config_set_limits(struct npuq_config *config, const char *memory, const char *budget,
			   const char *when_behind);

/* Takes "input0" or "output12". */
bool npuq_config_position(const char *text, bool *output, uint32_t *index);

/* Logs what the notes say. */
void npuq_config_announce(const struct npuq_config *config);

#endif
