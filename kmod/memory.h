/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A group's pages. */
#ifndef NPUQ_MEMORY_H
#define NPUQ_MEMORY_H

#include <linux/mm.h>

/* Shortage is the creator's error, and no reason to kill anyone. */
#define NPUQ_GFP_MAY_FAIL (__GFP_RETRY_MAYFAIL | __GFP_NOWARN)
#define NPUQ_GFP_TABLE (GFP_KERNEL_ACCOUNT | __GFP_ZERO | NPUQ_GFP_MAY_FAIL)

struct npuq_memory {
	/* The pages are shmem's, since a cgroup counts those even if it ignores kernel memory. */
	struct file *file;
	struct page **pages;
	size_t page_count;
	struct npuq_shm_header *header;
};

/* Gets page_count zeroed pages, and maps them at header. Release it even after -ENOMEM. */
int npuq_memory_reserve(struct npuq_memory *memory);
void npuq_memory_release(struct npuq_memory *memory);
/* The mapping's file must keep @memory. */
int npuq_memory_mmap(struct npuq_memory *memory, struct vm_area_struct *vma);

#endif
