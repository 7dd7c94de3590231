/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* TLS 1.3 with a pre-shared key, on top of another stream. */
#ifndef NPUQ_TRANSPORT_TLS_H
#define NPUQ_TRANSPORT_TLS_H

#include "transport/stream.h"

#define NPUQ_KEY_SIZE 32

struct npuq_tls;

int npuq_tls_create(const uint8_t key[NPUQ_KEY_SIZE], struct npuq_tls **out);
/* After its streams are closed. @tls may be null. */
void npuq_tls_destroy(struct npuq_tls *tls);

/* Replaces @stream with one that owns it, or returns -ENOMEM. */
int npuq_tls_wrap(struct npuq_tls *tls, bool accepting, struct npuq_stream **stream);

#endif
