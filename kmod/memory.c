// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <linux/file.h>
#include <linux/shmem_fs.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "core/view.h"
#include "features.h"
#include "memory.h"

#define PAGES_PER_LOOK 256

/* Taking the last pages would bring the OOM killer down on whoever next needs one. */
static bool host_can_spare(size_t pages)
{
	return si_mem_available() >=
	       pages + (npuq_spared_bytes(totalram_pages() << PAGE_SHIFT) >> PAGE_SHIFT);
}

static int get_pages(struct npuq_memory *memory)
{
	/* Not movable, since the references that are kept here would block a migration. */
	const gfp_t gfp = GFP_USER | NPUQ_GFP_MAY_FAIL;
	struct address_space *mapping = memory->file->f_mapping;

	mapping_set_gfp_mask(mapping, gfp);
	mapping_set_unevictable(mapping);
	for (size_t i = 0; i < memory->page_count; i++) {
		struct page *page;

		if (npuq_should_give_up() ||
		    (i % PAGES_PER_LOOK == 0 && !host_can_spare(memory->page_count - i)))
			return -ENOMEM;
		page = shmem_read_mapping_page_gfp(mapping, i, gfp);
		if (IS_ERR(page))
			return -ENOMEM;
		memory->pages[i] = page;
	}
	return 0;
}

int npuq_memory_reserve(struct npuq_memory *memory)
{
	struct file *file = shmem_file_setup("npuq", memory->page_count << PAGE_SHIFT, 0);

	if (IS_ERR(file))
		return -ENOMEM;
	memory->file = file;
	memory->pages = kvcalloc(memory->page_count, sizeof(*memory->pages), NPUQ_GFP_TABLE);
	if (!memory->pages)
		return -ENOMEM;
	if (get_pages(memory))
		return -ENOMEM;
	memory->header = vmap(memory->pages, memory->page_count, VM_MAP, PAGE_KERNEL);
	return memory->header ? 0 : -ENOMEM;
}

void npuq_memory_release(struct npuq_memory *memory)
{
	if (!memory->file)
		return;
	vunmap(memory->header);
	/* A page that a driver has pinned outlasts this. */
	for (size_t i = 0; memory->pages && i < memory->page_count && memory->pages[i]; i++) {
		put_page(memory->pages[i]);
		npuq_shm_cond_resched(i);
	}
	kvfree(memory->pages);
	/* fput() would free them only later, and the quota is given back now. */
	shmem_truncate_range(file_inode(memory->file), 0, -1);
	fput(memory->file);
}

static vm_fault_t fault(struct vm_fault *vmf)
{
	struct npuq_memory *memory = vmf->vma->vm_private_data;

	if (vmf->pgoff >= memory->page_count)
		return VM_FAULT_SIGBUS;
	vmf->page = memory->pages[vmf->pgoff];
	get_page(vmf->page);
	return 0;
}

static const struct vm_operations_struct vm_operations = {
	.fault = fault,
};

int npuq_memory_mmap(struct npuq_memory *memory, struct vm_area_struct *vma)
{
	if (!(vma->vm_flags & VM_SHARED) || vma->vm_pgoff > memory->page_count ||
	    vma_pages(vma) > memory->page_count - vma->vm_pgoff)
		return -EINVAL;
	vm_flags_set(vma, VM_DONTCOPY | VM_DONTEXPAND | VM_DONTDUMP);
	vma->vm_private_data = memory;
	vma->vm_ops = &vm_operations;
	return 0;
}
