/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Between the API's tensor description and the one in heads and records. */
#ifndef NPUQ_QUEUE_FLOW_H
#define NPUQ_QUEUE_FLOW_H

#include <npuq/flow.h>

/* A null @desc leaves @recorded unknown. @size receives the bytes that it needs, if its type has a width. */
int npuq_desc_for_record(const struct npuq_tensor_desc *desc, struct npuq_record_desc *recorded,
			 uint64_t *size);

#endif
