// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>

#include "common/thread_memory.h"

struct block {
	struct block *next;
	void (*at_exit)(void *memory);
	max_align_t memory[];
};

static pthread_key_t blocks_key;
static bool has_key;

static void free_blocks(void *first)
{
	for (struct block *block = first, *next; block; block = next) {
		next = block->next;
		block->at_exit(block->memory);
		free(block);
	}
}

static void create_key(void)
{
	has_key = !pthread_key_create(&blocks_key, free_blocks);
}

void *npuq_thread_memory(size_t size, void (*at_exit)(void *memory))
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct block *first, *block;

	pthread_once(&once, create_key);
	if (!has_key)
		return NULL;
	first = pthread_getspecific(blocks_key);
	for (block = first; block; block = block->next)
		if (block->at_exit == at_exit)
			return block->memory;
	block = calloc(1, sizeof(*block) + size);
	if (!block || pthread_setspecific(blocks_key, block)) {
		free(block);
		return NULL;
	}
	block->next = first;
	block->at_exit = at_exit;
	return block->memory;
}
