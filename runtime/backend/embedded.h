/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the parts of the embedded back end share. */
#ifndef NPUQ_BACKEND_EMBEDDED_H
#define NPUQ_BACKEND_EMBEDDED_H

#include <pthread.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "backend/backend.h"
#include "backend/folder.h"

/* An epoll that is inside more than 100 others cannot be put in a program's own. */
#define NPUQ_EXPORTED_NEWS_WATCHES 64

struct npuq_embedded {
	int folder;
	/* The folder as it was on joining. */
	struct stat whole_folder;
	atomic_bool has_announced_removal;
	/* An epoll of what needs attention: deaths, newcomers, a removal and the timer. */
	int news;
	int timer;
	/* Opened on first use, and -1 until then. */
	int fifos[NPUQ_FIFOS];

	pthread_mutex_t lock;
	/* Set once this member has looked for records. */
	bool keeps_deadlines;
	/* Set with the first watch. Deletions then show on the inotify, or if that is -1 by the timer. */
	bool awaits_removal;
	int inotify;
	int exported[NPUQ_EXPORTED_NEWS_WATCHES];
	unsigned int exported_count;
};

/* Takes a slot, cleans up after whoever had it, and starts to listen for news. A bare errno. */
int npuq_liveness_join(struct npuq_membership *self, const struct npuq_ioc_group_open *request);
/* Cleans up after the dead, and fires deadlines if this member keeps them. */
void npuq_liveness_check(struct npuq_membership *self);

/* Has a deletion of the group's files make news. False if that was so already. */
bool npuq_removal_listen(struct npuq_membership *self);
/* Marks the group as removed if files are missing, and wakes the sleepers of a removed group. */
void npuq_removal_check(struct npuq_membership *self);
/* Under the lock. When the timer must next make news for a removal's sake, or UINT64_MAX. */
uint64_t npuq_removal_due(struct npuq_membership *self);

/* The descriptor of a bell's FIFO, or a bare errno. */
int npuq_bell_open(struct npuq_embedded *embedded, uint32_t fifo);
int npuq_bell_ring(struct npuq_embedded *embedded, uint32_t fifo);
/* Has @epoll report each ring from now on. */
int npuq_bell_listen(struct npuq_embedded *embedded, uint32_t fifo, int epoll);

#endif
