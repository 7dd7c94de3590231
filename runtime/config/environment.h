/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the environment and the file system add to a configuration. */
#ifndef NPUQ_CONFIG_ENVIRONMENT_H
#define NPUQ_CONFIG_ENVIRONMENT_H

#include "config/config.h"

/* Null if the variable is unset or empty, or the program is set-id. */
const char *npuq_variable(const char *name);

/* Whether a variable chooses an exception level, or tries to. */
bool npuq_environment_has_scene(void);

/* Refuses what cannot be dumped together with the environment's choice. */
int npuq_environment_admit(const struct npuq_config *config);

/*
 * Copies @config with an absolute path, a root named after @started and a budget of its own. Fails
 * if operators could not be dumped there, but creates nothing.
 */
int npuq_config_anchor(struct npuq_config *config, time_t started, struct npuq_config **out);

/*
 * Gives @config, which is not shared yet, the exception level and folder in force. @chosen is the
 * anchored configuration that named a level, or null.
 */
int npuq_config_set_exception(struct npuq_config *config, const struct npuq_config *chosen);

#endif
