/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Writing records as dumps. Any number of threads and processes may collect at once. */
#ifndef NPUQ_COLLECT_H
#define NPUQ_COLLECT_H

#include <npuq/dump_config.h>
#include <npuq/trigger.h>

/* Both defaults come from the dump settings; without any they are the current folder, and norm. */
struct npuq_collect_opts {
	size_t struct_size;
	/* Dumps go in <folder>/extra-info/data-dump/<device>/. */
	const char *folder;
	enum npuq_exception_level level;
	uint32_t reserved;
};

/* What was written for one record. */
struct npuq_collected {
	const struct npuq_record *record;
	const char *path;
	/* "unknown" for an operator that no model or trigger has named. */
	const char *op_name;
	const char *op_type;
	/* Lines that are safe to print. The dump holds them too. */
	const char *summary;
};

/*
 * Waits for the oldest record, writes it, syncs it, and only then acknowledges it. Unless @out is
 * null, the caller frees it with npuq_collected_free().
 *
 * A record that cannot be written stays pending, and any other member may have it at once. This one
 * gets it again when it has no other: the first time at once, and then after pauses of up to 4 s.
 * npuq_record_fd() does not wake for that, so after a failure an event loop calls again on a timer.
 * A file size limit gives -EFBIG, and no signal.
 */
NPUQ_API int npuq_collect(struct npuq_group *group, const struct npuq_collect_opts *opts,
			  int64_t timeout_ns, struct npuq_collected **out);

/* Only the writing and syncing, for a record that this member has claimed. */
NPUQ_API int npuq_record_write(struct npuq_group *group, const struct npuq_record *record,
			       const struct npuq_collect_opts *opts, struct npuq_collected **out);

NPUQ_API void npuq_collected_free(struct npuq_collected *collected);

/* "request", "driver", "death", "deadline", "exception" or "device". */
NPUQ_API const char *npuq_cause_name(enum npuq_cause cause);

#endif
