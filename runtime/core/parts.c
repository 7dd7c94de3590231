// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "parts.h"
#include "chain.h"

void npuq_parts_give(struct npuq_shm *shm, struct npuq_parts *parts,
		     const struct npuq_shm_operand *operand)
{
	__u32 index = npuq_handle_index(operand->handle);
	bool whole =
		!operand->offset && operand->size >= READ_ONCE(npuq_shm_mbuf(shm, index)->length);

	parts->list[parts->given++] = (struct npuq_part){ whole ? index : 0, operand->role };
	parts->count = parts->given;
}

/* A chain that is both an input and an output has its parts as both. */
static bool is_listed(const struct npuq_parts *parts, __u32 mbuf, __u32 role)
{
	for (__u32 i = 0; i < parts->count; i++)
		if (parts->list[i].mbuf == mbuf &&
		    (i < parts->given || parts->list[i].role == role))
			return true;
	return false;
}

void npuq_parts_add(struct npuq_parts *parts, __u32 first, __u32 part, __u32 mbuf)
{
	struct npuq_part *given = &parts->list[first];

	if (is_listed(parts, mbuf, given->role))
		return;
	if (parts->count < NPUQ_MAX_TENSORS) {
		parts->list[parts->count++] =
			(struct npuq_part){ mbuf, given->role, { .part = part, .first = first } };
		return;
	}
	given->chain.left_out_from = given->chain.left_out_from ?: part;
	given->chain.left_out_to = part;
}

void npuq_parts_follow_chains(struct npuq_shm *shm, struct npuq_parts *parts)
{
	for (__u32 first = 0; first < parts->given; first++) {
		struct npuq_shm_mbuf *mbuf = npuq_shm_mbuf(shm, parts->list[first].mbuf);

		/* One from the middle of a chain stands for itself. */
		if (!parts->list[first].mbuf ||
		    npuq_state_kind(READ_ONCE(mbuf->state)) == NPUQ_CHAINED)
			continue;
		for (__u32 part = 1; part < NPUQ_MAX_CHAIN; part++) {
			mbuf = npuq_chain_next(shm, mbuf);
			if (!mbuf)
				break;
			npuq_parts_add(parts, first, part, npuq_shm_index(shm, mbuf));
		}
	}
}
