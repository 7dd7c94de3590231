/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What tests of routes need from inside a group. */
#ifndef NPUQ_SELFTESTS_ROUTE_FINGERPRINT_H
#define NPUQ_SELFTESTS_ROUTE_FINGERPRINT_H

#include <npuq/queue.h>

/* Adds 64-bit words to a fingerprint. */
uint64_t mix_words(uint64_t sum, const void *memory, size_t size);

/* Changes with each write that decides where a message of @queues is. They end with null. */
uint64_t route_fingerprint(struct npuq_queue *const *queues);

/* As a member that scribbles on the group could. */
void rename_queue(struct npuq_queue *queue, const char *name);

#endif
