/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Telling the group which operators are running on which tensors, so that a trigger can keep them. */
#ifndef NPUQ_RUN_H
#define NPUQ_RUN_H

#include <npuq/mbuf.h>
#include <npuq/model.h>

/* A model's debug info, copied into the group so that it outlives this process. */
struct npuq_model;

/*
 * Copies @dbg and the ids bound so far, so both may be closed afterwards. With a null @binding,
 * operators are known by name only. -ENOBUFS if the group has no room.
 */
NPUQ_API int npuq_model_register(struct npuq_group *group, const struct npuq_dbg *dbg,
				 const struct npuq_binding *binding, struct npuq_model **out);

/* Runs and records that use the model keep it. @model may be null. */
NPUQ_API void npuq_model_close(struct npuq_model *model);

/* Reads a device's memory. An implementation puts this struct inside its own. */
struct npuq_device_reader {
	/* Returns 0, or a negative errno, which leaves the tensor missing. */
	int (*read)(struct npuq_device_reader *reader, uint64_t address, void *to, size_t size);
};

/* A sequence of operators. One thread begins them at a time; any thread may end them. */
struct npuq_run;

struct npuq_run_opts {
	size_t struct_size;
	uint64_t session;
	uint32_t model_id;
	uint32_t device;
	/*
	 * An operator that stays open this long fires a trigger, within about 20 ms more. The time that
	 * the run waits for the dump disk does not count. On the embedded back end this starts one
	 * thread, which lasts until the group is closed.
	 */
	uint64_t deadline_ns;
	/* How many operators may be open at once, up to 1,024. Default 64. */
	uint32_t max_open;
	/* For operands on the device. It must outlast the run. */
	struct npuq_device_reader *device_reader;
	/* A second name for dump_list's model_name: the model's file, less folder and extension. */
	const char *model_file;
	/* These are calls of single operators, which @model only describes. So are those of no model. */
	bool single_ops;
	uint8_t reserved[7];
};

/*
 * @model may be null, which leaves operators unnamed. -ENFILE at 256 runs in the group. It also fails
 * if the file in $NPUQ_DUMP_CONFIG is refused.
 */
NPUQ_API int npuq_run_open(struct npuq_group *group, struct npuq_model *model,
			   const struct npuq_run_opts *opts, struct npuq_run **out);

/* Ends the operators that are still open, without dumping them. @run may be null. */
NPUQ_API void npuq_run_close(struct npuq_run *run);

/* The step of the operators that begin from now on. It starts as 0. */
NPUQ_API void npuq_run_set_step(struct npuq_run *run, uint64_t step);

struct npuq_task {
	/* The runtime's ids: what a driver would report, and what the binding knows. */
	uint32_t stream;
	uint32_t task;
	/* Finds the operator by name instead of through the binding (else -ENOENT). */
	const char *name;
	/* The bracket is around a whole model, and the operands are the model's. */
	bool whole_model;
};

/*
 * One tensor. Give those of a role in the order of the .dbg. With no mbuf, pointer or device
 * address it is missing, but keeps its place. Only mbufs are within reach of a trigger that the
 * program does not fire itself.
 *
 * All the data of a chain's first mbuf stands for the chain. Its later mbufs, unless they are
 * operands too, follow the role's other tensors in a dump, and take no name from the .dbg. Those
 * that would make more than NPUQ_MAX_TENSORS are marked missing.
 */
struct npuq_operand {
	enum npuq_role role;
	struct npuq_mbuf *mbuf;
	/* In the mbuf's data. */
	uint64_t offset;
	/* For an mbuf, 0 means up to its length. */
	uint64_t size;
	const void *pointer;
	uint64_t device_address;
};

/* An open operator. The caller provides the memory, and the fields are the library's. */
struct npuq_op {
	struct npuq_run *run;
	uint64_t serial;
	uint32_t slot;
	bool dumped;
};

/*
 * Opens an operator. Until it ends its mbufs cannot be enqueued, and freeing one only takes effect
 * then. -E2BIG past NPUQ_MAX_TENSORS operands; -EMSGSIZE for a part outside its mbuf; -EBUSY if
 * max_open are open. Makes no system call, unless dumps are on; see <npuq/dump_config.h>.
 */
NPUQ_API int npuq_op_begin(struct npuq_run *run, const struct npuq_task *task,
			   const struct npuq_operand *operands, unsigned int count,
			   struct npuq_op *op);

/* Says that the device is done with the operator. -EALREADY if it has ended before. */
NPUQ_API int npuq_op_end(struct npuq_op *op);

/* For a framework's operators, which no .dbg describes beforehand. */
struct npuq_op_opts {
	size_t struct_size;
	struct npuq_task task;
	/*
	 * With a type, the task's name need not be one of the model's. Such a name has up to 255
	 * bytes, and the type 127 (else -ENAMETOOLONG).
	 */
	const char *type;
	/*
	 * An open whole model of the same run (else -EINVAL), which outlasts the operator. The operator
	 * then has no record or deadline of its own: the model's record names the innermost one.
	 */
	const struct npuq_op *in_model;
	const struct npuq_operand *operands;
	/* Null, or one for each operand. NPUQ_DT_UNDEFINED leaves it to the model or the mbuf. */
	const struct npuq_tensor_desc *descs;
	unsigned int count;
	/* Unless 0, one more than its index in the model (else -ENOENT), which spares a search. */
	uint32_t op_number;
	/*
	 * Its inputs are complete as it begins, and its outputs intact as it ends, whichever other
	 * operators are open.
	 */
	bool synchronous;
	uint8_t reserved[7];
};

/* npuq_op_begin(), with more to say. */
NPUQ_API int npuq_op_open(struct npuq_run *run, const struct npuq_op_opts *opts,
			  struct npuq_op *op);

/*
 * Ends the operator with further outputs, which only a dump reads, and before this returns. @descs
 * is as above. If they are refused, as a chain is, the operator ends without a dump.
 */
NPUQ_API int npuq_op_end_with(struct npuq_op *op, const struct npuq_operand *outputs,
			      const struct npuq_tensor_desc *descs, unsigned int count);

/* Ends an operator that did not finish. Its outputs are no result, so it is not dumped. */
NPUQ_API int npuq_op_cancel(struct npuq_op *op);

/*
 * Has an NPU driver's reports for this stream make records of this member's, until it leaves or
 * unregisters. Call it as the user whom the driver gave the stream. -EBUSY if that user has given
 * it to another member. Without the module both do nothing.
 */
NPUQ_API int npuq_stream_register(struct npuq_group *group, uint32_t device, uint32_t stream);
NPUQ_API int npuq_stream_unregister(struct npuq_group *group, uint32_t device, uint32_t stream);

#endif
