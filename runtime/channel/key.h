/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef NPUQ_CHANNEL_KEY_H
#define NPUQ_CHANNEL_KEY_H

#include "transport/tls.h"

/* npuq_tls_create(), with the key in the file at @path. */
int npuq_key_load(const char *path, struct npuq_tls **out);

#endif
