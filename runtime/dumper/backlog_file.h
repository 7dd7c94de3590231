/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * A backlog file is a mapped file of blocks that wait to be written. It lies in a private folder
 * beside the embedded groups, and so outlives its process, which keeps it locked. One that nobody
 * has locked is a leftover, for anyone of that user to finish. Threads may work on different
 * backlog files at once.
 */
#ifndef NPUQ_DUMPER_BACKLOG_FILE_H
#define NPUQ_DUMPER_BACKLOG_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

#include <npuq/dump.h>

#include "core/port.h"

/* The user's id follows the first, and a random number the second. */
#define NPUQ_BACKLOG_FOLDER ".backlog@"
#define NPUQ_BACKLOG_FILE "file-"

/* "npuqb", a version to raise with any change to what a backlog file holds, and the ABI's sizes. */
#define NPUQ_BACKLOG_FORMAT \
	(0x6e70757162010000ULL + sizeof(struct npuq_dump) + sizeof(struct npuq_dump_tensor))
#define NPUQ_BLOCK_ALIGN 64

enum npuq_block_content {
	/* It is still being filled, or has been written. */
	NPUQ_BLOCK_NOTHING,
	NPUQ_BLOCK_JOB,
	NPUQ_BLOCK_LOSSES,
};

/*
 * Stands at the start of each block. One write to @next or @content changes what a backlog file
 * holds.
 */
struct npuq_block {
	/* In the order of their addresses. */
	struct npuq_block *next, *previous;
	size_t size;
	uint32_t content; /* enum npuq_block_content */
	/* Null for a block in the process's own memory. */
	struct npuq_backlog_file *file;
};

struct npuq_backlog_file_header {
	uint64_t format;
	/* Where its owner had it mapped, which gives the pointers in it their meaning. */
	uintptr_t base;
	uint32_t pid;
	/* It holds nothing, and starts the list. Its size reaches to the end of the header. */
	struct npuq_block first;
} __aligned(NPUQ_BLOCK_ALIGN);

struct npuq_backlog_file {
	LIST_ENTRY(npuq_backlog_file) link;
	int fd;
	/* The rest is not set in a leftover. */
	int root;
	char path[64];
	struct npuq_backlog_file_header *header;
	/* Of the mapping, and of the part that may be touched. */
	size_t size, reserved;
	/* It holds counts that could not be saved, as on a full disk. */
	_Atomic bool outlives_exit;
};

static inline void npuq_block_set_content(struct npuq_block *block, enum npuq_block_content content)
{
	/* Pairs with nothing: whoever reads it has seen the process die. */
	smp_store_release(&block->content, (uint32_t)content);
}

/* A backlog file without blocks, that can grow to @size bytes. A forked child has no part of it. */
int npuq_backlog_file_create(size_t size, struct npuq_backlog_file **out);

/* Lets the first @size bytes be touched, if the file system can spare them. */
int npuq_backlog_file_reserve(struct npuq_backlog_file *file, size_t size);

/* Makes a block at @start, which is reserved and free, and follows @previous. */
struct npuq_block *npuq_backlog_file_add(struct npuq_backlog_file *file,
					 struct npuq_block *previous, void *start, size_t size);
void npuq_backlog_file_remove(struct npuq_block *block);

void npuq_backlog_file_destroy(struct npuq_backlog_file *file);

/* For exit(), once nothing waits: lets what open operators hold end with the process. */
void npuq_backlog_files_unlink(void);

/* A block in a backlog file of its own, or else in memory that ends with the process. */
int npuq_block_create(size_t size, bool in_file, struct npuq_block **out);
/* @block may be null. */
void npuq_block_destroy(struct npuq_block *block);

/* The memory that @name in @folder takes if it is a leftover, and otherwise -1. */
int64_t npuq_backlog_file_leftover_size(int folder, const char *name);

/* Locks a leftover, and maps nothing. Null if another has it. Releasing leaves the file. */
struct npuq_backlog_file *npuq_backlog_file_claim(int folder, const char *name);
void npuq_backlog_file_release(struct npuq_backlog_file *file);

#endif
