/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef NPUQ_CHANNEL_KEY_H
#define NPUQ_CHANNEL_KEY_H

#include <stdint.h>

#define NPUQ_KEY_SIZE 32

int npuq_key_read(const char *path, uint8_t key[NPUQ_KEY_SIZE]);

#endif
