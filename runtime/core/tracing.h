/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The part of tracing that the module shares: triggers, and the end of a tracer. */
#ifndef NPUQ_CORE_TRACING_H
#define NPUQ_CORE_TRACING_H

#include "evidence.h"

/* Under the lock: tells the tracer, if there is one, that a trigger has fired. */
void npuq_tracing_announce(struct npuq_shm *shm, const struct npuq_subject *subject);

/* Switches tracing off if the member in @slot is the tracer. */
void npuq_tracing_release(struct npuq_shm *shm, __u32 slot);

/* What is known of an operator. It has a begin only while its span in @session is open. */
void npuq_tracing_describe(const struct npuq_shm_op *op, __u64 session, struct npuq_shm_span *span);

#endif
