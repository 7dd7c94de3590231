/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* One operator's dump, copied so that it needs nothing of its caller's, nor of its process's. */
#ifndef NPUQ_DUMPER_JOB_H
#define NPUQ_DUMPER_JOB_H

#include "config/config.h"
#include "dumper/backlog_file.h"

/* Where a dump goes: in @folder, or in its step's folder below that. */
struct npuq_job_place {
	const char *folder;
	uint64_t step;
	bool has_steps;
};

struct npuq_job {
	struct npuq_block block;
	/* These mean something only to the process that made it. */
	STAILQ_ENTRY(npuq_job) in_queue;
	uint64_t ticket;
	struct npuq_config *config;
	struct npuq_dumped_run *run;
	bool in_pool;
	/* Counts it as lost, should the process die with a job that is in no backlog file. */
	struct npuq_losses *if_killed;

	/* See struct npuq_file_attempt. */
	uint64_t file_id;
	/* The columns of a statistics file, or 0. */
	uint32_t statistics;
	/* The first so many bytes of the folder are the dump_path. */
	size_t path_length;
	struct npuq_job_place place;
	/* Its tensors are those below, in the order of their roles. */
	struct npuq_dump dump;
	struct npuq_dump_tensor tensors[];
};

/* The size of the block that a copy of @dump takes, or SIZE_MAX. */
size_t npuq_job_size(struct npuq_job_place place, const struct npuq_dump *dump);

/* Copies all but the tensors' bytes, and points each tensor that is not missing at its room. */
void npuq_job_init(struct npuq_job *job, struct npuq_job_place place, const struct npuq_dump *dump);

/*
 * Makes a job of @size bytes that were copied from the address @origin of another process. False if
 * they are not one.
 */
bool npuq_job_relocate(struct npuq_job *job, size_t size, uintptr_t origin);

#endif
