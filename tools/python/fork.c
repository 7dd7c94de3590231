// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Arrays across fork(). A child has no mapping of its parent's groups, and an array is a bare
 * pointer that nothing can take back. So the child is given private copies of the pages that arrays
 * use, at the same addresses, which is what fork() does for any other array.
 */
#include "core.h"

#include <pthread.h>
#include <sys/mman.h>

struct pages {
	char *start;
	char *end;
	char *copy;
};

/* The GIL guards the list. */
static struct array_range ranges = { &ranges, &ranges };

/* From just before this thread's fork to just after it. */
static _Thread_local struct pages *copied;
static _Thread_local size_t copied_count;

void track_range(struct array_range *range, char *data, size_t size)
{
	if (range->next || !size)
		return;
	*range = (struct array_range){ ranges.next, &ranges, data, size };
	ranges.next->previous = range;
	ranges.next = range;
}

void untrack_range(struct array_range *range)
{
	if (!range->next)
		return;
	range->next->previous = range->previous;
	range->previous->next = range->next;
	range->next = NULL;
}

struct array_range *find_range(const char *data, size_t size)
{
	for (struct array_range *range = ranges.next; range != &ranges; range = range->next)
		if (size <= range->size &&
		    (uintptr_t)data - (uintptr_t)range->data <= range->size - size)
			return range;
	return NULL;
}

static int by_start(const void *left, const void *right)
{
	const struct pages *a = left, *b = right;

	return (a->start > b->start) - (a->start < b->start);
}

/* Returns how many stretches are left, once those that touch are joined. */
static size_t list_pages(struct pages *list)
{
	uintptr_t mask = sysconf(_SC_PAGESIZE) - 1;
	size_t count = 0, last = 0;

	for (const struct array_range *range = ranges.next; range != &ranges; range = range->next) {
		char *end = range->data + range->size;

		list[count++] = (struct pages){ range->data - ((uintptr_t)range->data & mask),
						end + (-(uintptr_t)end & mask) };
	}
	qsort(list, count, sizeof(*list), by_start);
	for (size_t i = 1; i < count; i++) {
		if (list[i].start > list[last].end)
			list[++last] = list[i];
		else
			list[last].end = Py_MAX(list[last].end, list[i].end);
	}
	return last + 1;
}

static char *map_private(char *where, size_t size, int flags)
{
	return mmap(where, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1,
		    0);
}

/* fork() cannot be made to fail from here. */
static void warn_of_loss(void)
{
	perror("npuq: a forked child cannot have its parent's arrays");
}

/* In the parent, which may change or free them as soon as the child exists. */
static void copy_pages(void)
{
	size_t count = 0;

	/* The child of a thread without the GIL can run no Python. */
	if (!Py_IsInitialized() || !PyGILState_Check())
		return;
	for (const struct array_range *range = ranges.next; range != &ranges; range = range->next)
		count++;
	if (!count)
		return;
	copied = calloc(count, sizeof(*copied));
	if (!copied) {
		warn_of_loss();
		return;
	}
	count = list_pages(copied);
	for (; copied_count < count; copied_count++) {
		struct pages *pages = &copied[copied_count];
		size_t size = pages->end - pages->start;

		pages->copy = map_private(NULL, size, MAP_POPULATE);
		if (pages->copy == MAP_FAILED) {
			warn_of_loss();
			return;
		}
		memcpy(pages->copy, pages->start, size);
	}
}

static void forget_copies(void)
{
	free(copied);
	copied = NULL;
	copied_count = 0;
}

static void drop_copies(void)
{
	for (size_t i = 0; i < copied_count; i++)
		munmap(copied[i].copy, copied[i].end - copied[i].start);
	forget_copies();
}

/* They are ordinary memory from now on, which the child's own children inherit. */
static void place_copies(void)
{
	for (size_t i = 0; i < copied_count; i++) {
		struct pages pages = copied[i];
		size_t size = pages.end - pages.start;

		/* mremap() alone would replace whatever another fork handler has mapped there. */
		if (map_private(pages.start, size, MAP_FIXED_NOREPLACE) != pages.start ||
		    mremap(pages.copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, pages.start) ==
			    MAP_FAILED)
			warn_of_loss();
	}
	while (copied && ranges.next != &ranges)
		untrack_range(ranges.next);
	forget_copies();
}

int follow_forks(void)
{
	if (!pthread_atfork(copy_pages, drop_copies, place_copies))
		return 0;
	PyErr_NoMemory();
	return -1;
}
