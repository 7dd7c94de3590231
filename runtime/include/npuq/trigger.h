/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Firing triggers, and reading the records that they leave. Every call here is thread-safe. */
#ifndef NPUQ_TRIGGER_H
#define NPUQ_TRIGGER_H

#include <npuq/run.h>
#include <npuq/tensor.h>

struct npuq_trigger_tensor {
	struct npuq_operand operand;
	/* Either may be null. The model, or the mbuf's own description, then fills in. */
	const struct npuq_tensor_desc *desc;
	const struct npuq_tensor_desc *original;
};

struct npuq_trigger_opts {
	size_t struct_size;
	uint32_t error_code;
	/* An open operator, which supplies the run, the task and the first tensors. */
	const struct npuq_op *op;
	/* Otherwise, optionally, a run, whose model then explains the task's name or ids. */
	struct npuq_run *run;
	struct npuq_task task;
	/* For an operator that no model describes. */
	const char *op_type;
	uint32_t device;
	const struct npuq_trigger_tensor *tensors;
	unsigned int tensor_count;
	/* Default: the run's. */
	struct npuq_device_reader *device_reader;
	/* Explains the task's name if there is no run, or the run has no model. */
	struct npuq_model *model;
	/*
	 * Lines for the dump's summary, cut at NPUQ_NOTE_SIZE. They are read after the device, so
	 * the reader may add why it failed.
	 */
	const char *note;
	/*
	 * @op is a whole model (else -EINVAL), and @task and @tensors are of an operator inside it.
	 * The dump is that operator's, and the model's tensors follow its own, marked as the model's.
	 */
	bool in_model;
	/*
	 * The cause is an exception, and outputs are marked as unfinished. @note may then be a whole
	 * traceback: it is cut only if the record has no room for it as one more tensor.
	 */
	bool exception;
	/* The cause is a fault that the device's runtime reported. -EINVAL with @exception. */
	bool device_fault;
	uint8_t reserved[5];
};

/*
 * Queues a record. The tensors are copied before this returns, so they may change afterwards. One
 * that cannot be read is recorded as missing; if there is no room to copy it, an mbuf is pinned and
 * marked instead. Tensors that would give the records over a quarter of the group, or the only record
 * over half, are missing too. -ENOSPC if NPUQ_MAX_RECORDS are pending, which is counted.
 */
NPUQ_API int npuq_trigger(struct npuq_group *group, const struct npuq_trigger_opts *opts);

/*
 * Records each operator that a living member has open, or else just its recent ones. Returns the
 * number of records, -ESRCH or -ENOSPC.
 */
NPUQ_API int npuq_trigger_member(struct npuq_group *group, uint32_t member, uint32_t error_code);

/*
 * Claims the oldest record that nobody else has, waiting for one. The caller ends the claim, and
 * frees @out, with acknowledge or release. If it dies, the record is there for the next.
 */
NPUQ_API int npuq_record_next(struct npuq_group *group, int64_t timeout_ns,
			      struct npuq_record **out);

/* The bytes of a claimed record's tensor or model. Null if they are missing. */
NPUQ_API const void *npuq_record_bytes(struct npuq_group *group, struct npuq_extent extent);

/* Forgets the record and unpins its tensors. After a failure it is still pending. */
NPUQ_API int npuq_record_acknowledge(struct npuq_group *group, struct npuq_record *record);

/* Leaves the record pending. */
NPUQ_API void npuq_record_release(struct npuq_group *group, struct npuq_record *record);

/* See npuq_group_memory_fd(). This one matches npuq_record_next() and npuq_collect(). */
NPUQ_API int npuq_record_fd(struct npuq_group *group);

#endif
