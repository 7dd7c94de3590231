/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A compiled model's tensor descriptions. */
#ifndef NPUQ_MODEL_OM_TENSOR_H
#define NPUQ_MODEL_OM_TENSOR_H

#include <npuq/graph.h>

#include "model/om_attributes.h"

int npuq_om_read_port(const struct om_dictionary *dictionary, const Npuq__Om__Tensor *tensor,
		      struct npuq_graph_port *port);

/* A list that is there, even if empty. */
static inline struct npuq_ints om_ints(const int64_t *items, size_t count)
{
	static const int64_t none[1];

	return (struct npuq_ints){ items ?: none, count };
}

static inline struct npuq_ints om_ints_of(const Npuq__Om__Value *value)
{
	return value ? om_ints(value->list->ints, value->list->n_ints) : (struct npuq_ints){};
}

static inline struct npuq_text om_text_of(const Npuq__Om__Value *value)
{
	return value ? om_text(value->text) : (struct npuq_text){};
}

static inline int64_t om_number_or(const Npuq__Om__Value *value, int64_t otherwise)
{
	return value ? value->number : otherwise;
}

static inline bool om_flag_of(const Npuq__Om__Value *value)
{
	return value && value->flag;
}

#endif
