/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* MindSpore's data_dump.json. */
#ifndef NPUQ_CONFIG_MINDSPORE_H
#define NPUQ_CONFIG_MINDSPORE_H

#include "config/config.h"

bool npuq_config_is_mindspore(json_t *file);

/*
 * Sets @config's document to the "dump" object of an acl.json that asks for the same, and notes
 * what has no equivalent. Errors name @file's own keys.
 */
int npuq_config_read_mindspore(struct npuq_config *config, json_t *file);

#endif
