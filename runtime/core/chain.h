/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Mbufs that are linked into one message, and mbufs that share one block. */
#ifndef NPUQ_CORE_CHAIN_H
#define NPUQ_CORE_CHAIN_H

#include "view.h"

/* The mbuf after @mbuf, or null. A link counts only if both ends agree on it. */
struct npuq_shm_mbuf *npuq_chain_next(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf);
__u32 npuq_chain_count(struct npuq_shm *shm, struct npuq_shm_mbuf *first);
/* The state of the first mbuf of the chain that @mbuf is in. */
__u64 npuq_chain_top_state(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf);

/* Joins two chains that this member owns. -EINVAL if they are one, -E2BIG if too long. */
int npuq_chain_append(struct npuq_shm *shm, struct npuq_shm_mbuf *first,
		      struct npuq_shm_mbuf *second);

/* Under the lock: frees a chain that nobody else can reach. */
void npuq_chain_dissolve(struct npuq_shm *shm, struct npuq_shm_mbuf *first);

/*
 * Before giving @mbuf's block another user, under the lock or for a waiting report: keeps
 * the block from being recycled. Unless the caller has the mbuf, it then checks that the tenure it
 * wants has not ended.
 */
void npuq_shm_share(struct npuq_shm_mbuf *mbuf);

/*
 * Makes this member a chain with the data and heads of the one that starts at @first.
 * -ESTALE if that has left @state meanwhile; -ENOBUFS or -ENOLCK.
 */
int npuq_chain_copy(struct npuq_shm *shm, struct npuq_shm_mbuf *first, __u64 state,
		    struct npuq_shm_mbuf **out);

#endif
