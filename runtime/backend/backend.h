/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What differs between the module and the embedded back end. The data path is not among it. */
#ifndef NPUQ_BACKEND_BACKEND_H
#define NPUQ_BACKEND_BACKEND_H

#include <stdint.h>

#include <npuq/group.h>

#include "core/view.h"

/* How often npuq_shm_pause() only naps, before it pauses longer and looks for the dead. */
#define NPUQ_SHORT_PAUSES 64
#define NPUQ_LONG_PAUSE_NS 5000000

struct npuq_backend;
struct npuq_embedded;

struct npuq_membership {
	struct npuq_shm shm;
	const struct npuq_backend *backend;
	/* The device, or the file that holds the memory. */
	int fd;
	struct npuq_embedded *embedded;
	/* When this member last woke another. */
	uint64_t wake_time;
	/* When a call that cannot sleep is next to look for a removal. */
	uint64_t removal_check_time;
};

/*
 * The first five set the error sentence, and are called with forks held off. The others return a
 * bare errno, as the ioctl of their name does.
 */
struct npuq_backend {
	const char *name;
	int (*join)(struct npuq_membership *self, struct npuq_ioc_group_open *request,
		    const struct npuq_shm_geometry *geometry);
	void (*leave)(struct npuq_membership *self);
	/* In a forked child, which has no mapping and must not keep its parent alive. */
	void (*forget)(struct npuq_membership *self);
	int (*remove)(const char *name);
	int (*list)(struct npuq_group_entry **list);

	/* Whether there is such a group that this user may join. It creates nothing. */
	bool (*has)(const char *name);
	int (*status)(struct npuq_membership *self, struct npuq_ioc_group_status *status);
	/* Marks the group as removed if it has gone without anyone marking it. */
	void (*check_removal)(struct npuq_membership *self);
	int (*wake)(struct npuq_membership *self, uint32_t event);
	/* A descriptor to poll. It is @exported if the program may put it in its own epoll. */
	int (*watch)(struct npuq_membership *self, struct npuq_ioc_watch request, bool exported);
	/* Forgets past wake-ups. The caller then arms the event, looks again and polls. */
	void (*rewatch)(struct npuq_membership *self, int watch, uint32_t event);
	void (*unwatch)(struct npuq_membership *self, int watch);
	int (*trigger)(struct npuq_membership *self, struct npuq_ioc_trigger *request,
		       struct npuq_ioc_tensor *tensors);
	int (*record_read)(struct npuq_membership *self, struct npuq_record *record,
			   uint32_t flags);
	int (*record_ack)(struct npuq_membership *self, struct npuq_ioc_record_ack *request);
	int (*stream)(struct npuq_membership *self, struct npuq_ioc_stream *request);
};

extern const struct npuq_backend npuq_kernel_backend;
extern const struct npuq_backend npuq_embedded_backend;

/* Each chooses the back end, and is then as its operation of that name. */
int npuq_backend_join(struct npuq_membership *self, struct npuq_ioc_group_open *request,
		      const struct npuq_shm_geometry *geometry);
int npuq_backend_remove(const char *name);
int npuq_backend_list(struct npuq_group_entry **list);

/* -ENOMEM, and the sentence, unless the host and this cgroup can spare @size bytes for a group. */
int npuq_backend_check_memory(const char *name, uint64_t size);

/* Maps a group's memory so that a forked child does not inherit it. */
int npuq_backend_map(int fd, uint64_t size, const char *name, struct npuq_shm_header **out);
/* Sets the sentence for a refusal that both back ends know, and returns @error. */
int npuq_backend_refused(int error, const char *name);

/* Puts a copy of @entry in its place in @list. Sets the sentence. */
int npuq_backend_add_entry(struct npuq_group_entry **list, const struct npuq_group_entry *entry);

/* Cleans up after dead members now. */
void npuq_backend_reap(struct npuq_membership *self);

#endif
