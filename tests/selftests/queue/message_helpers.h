/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* One message of named tensors, for the tests of all that carries messages. */
#ifndef NPUQ_SELFTESTS_MESSAGE_HELPERS_H
#define NPUQ_SELFTESTS_MESSAGE_HELPERS_H

#include "queue/group_helpers.h"

#define SAMPLE_TENSORS 3
#define SAMPLE_META "{\"camera\": 3}"

/* "image", "boxes" and "scores". The bytes of each are the pattern of its index. */
extern const struct npuq_message_tensor sample_tensors[SAMPLE_TENSORS];

struct npuq_mbuf *sample_message(struct npuq_group *group);
bool is_sample_message(struct npuq_mbuf *mbuf);

/* In name, description and size. */
bool is_same_tensor(const struct npuq_message_tensor *a, const struct npuq_message_tensor *b);

/* Whether the tensors are aligned, apart, inside @bytes, and as large as their shapes say. */
bool lies_within(const struct npuq_message *message, struct npuq_bytes bytes);

#endif
