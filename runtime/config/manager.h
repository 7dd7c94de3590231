/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The settings in force in this process. */
#ifndef NPUQ_CONFIG_MANAGER_H
#define NPUQ_CONFIG_MANAGER_H

#include "config/config.h"

/* Grows with each change. It is zero while nothing was ever configured. */
extern _Atomic uint64_t npuq_dump_generation __attribute__((visibility("hidden")));

/* Applies what the environment asks for, unless that has been done. */
int npuq_manager_start(void);

/* As npuq_dump_config_get(), but under a group's anchored configuration @live, which may be null. */
int npuq_manager_get(uint64_t id, struct npuq_config *live, struct npuq_config **out);

#endif
