/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * An embedded group on disk: a folder in $NPUQ_DIR with the file of its memory, a FIFO for each way
 * to wake sleepers, and a FIFO for each member to hold open while it lives.
 */
#ifndef NPUQ_BACKEND_FOLDER_H
#define NPUQ_BACKEND_FOLDER_H

#include <limits.h>
#include <stdint.h>

#include <npuq/group.h>

#include "core/view.h"

#define NPUQ_EMBEDDED_NAME "embedded"

/* The user's id follows. */
#define NPUQ_DEFAULT_ROOT "/dev/shm/npuq-"
#define NPUQ_MEMORY_FILE "memory"

/* The FIFOs are numbered: members by their slot, then the bells, then the bell for newcomers. */
#define NPUQ_BELL_FIFO(bell) (NPUQ_MAX_MEMBERS + (bell))
#define NPUQ_NEWCOMER_FIFO NPUQ_BELL_FIFO(NPUQ_BELLS)
#define NPUQ_FIFOS (NPUQ_NEWCOMER_FIFO + 1)

/* The folder that holds the groups. Returns whether $NPUQ_DIR chose it. */
bool npuq_folder_root_path(char path[PATH_MAX]);

/* The same, but gives its descriptor. Both create what is missing, and set the sentence. */
int npuq_folder_open_root(char path[PATH_MAX]);
/* For a name that anyone could have taken first. */
int npuq_folder_open_private(int parent, const char *name);

/* The descriptor of the group's folder, created whole as @request allows. Sets the sentence. */
int npuq_folder_open(const struct npuq_ioc_group_open *request,
		     const struct npuq_shm_geometry *geometry);
int npuq_folder_remove(const char *name);
int npuq_folder_list(struct npuq_group_entry **list);
bool npuq_folder_has(const char *name);

/* A non-blocking descriptor, or a bare errno. */
int npuq_folder_open_fifo(int folder, uint32_t fifo, int access);
/* Wakes those who watch the FIFO that @fd reads and writes. A bare errno. */
int npuq_fifo_ring(int fd);

/* Whether some of the files of the group in @folder have been deleted. */
bool npuq_folder_lacks_files(int folder);

/* The records follow the rest of the group. */
static inline uint64_t npuq_memory_file_size(const struct npuq_shm_geometry *geometry)
{
	return npuq_shm_size(geometry) + sizeof(struct npuq_shm_records);
}

/* Clears away what is left of removed groups whose folders no member has locked any more. */
void npuq_folder_sweep(void);

#endif
