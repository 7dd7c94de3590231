/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The keys of acl.json: their types, and what becomes of one that is unknown. */
#ifndef NPUQ_CONFIG_KEYS_H
#define NPUQ_CONFIG_KEYS_H

#include "common/text.h"
#include "config/config.h"

/*
 * Sets @config's document from a whole @file, unless that has no "dump". The document has only
 * known keys, spelt as documented, and its strings have no outer spaces.
 */
int npuq_config_read_keys(struct npuq_config *config, json_t *file);

/* Letter case and outer spaces aside. */
static inline bool is_key(const char *typed, const char *name)
{
	return text_is_word(text_trimmed(text_of(typed)), name);
}

/* How many slips of typing lie between two keys, letter case and punctuation aside. */
unsigned int npuq_key_distance(const char *typed, const char *known);

/* A key this close to a known one is a mistake, and not a setting of someone else's. */
#define NPUQ_NEAR_MISS 2

#endif
