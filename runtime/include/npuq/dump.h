/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Dump files: one run of one operator, in CANN's container. Every call here is thread-safe. */
#ifndef NPUQ_DUMP_H
#define NPUQ_DUMP_H

#include <npuq/tensor.h>
#include <npuq/uapi/record.h>
#include <npuq/values.h>

/* "input", "output", "l1buffer" or "space", as in the names of exported files. */
NPUQ_API const char *npuq_role_name(enum npuq_role role);

/* CANN's readers ignore marks, so a writer does well to mention them in dfx_message too. */
enum npuq_dump_mark {
	NPUQ_DUMP_INTACT,
	/* A live owner could still write the bytes while they were copied. */
	NPUQ_DUMP_MAY_HAVE_CHANGED,
	/* Out of reach: described, size included, but without data. */
	NPUQ_DUMP_MISSING,
};

struct npuq_dump_tensor {
	enum npuq_role role;
	enum npuq_dump_mark mark;
	/* A buffer or workspace keeps only its data and size. */
	struct npuq_tensor tensor;
	/* Its place among those of its role. Set by the reader; the writer goes by array order. */
	uint32_t index;
	/* The tensor in the graph before fusion. The name may be null. */
	const char *original_name;
	uint32_t original_index;
	enum npuq_dtype original_dtype;
	uint64_t address;
	uint64_t offset;
	/* The kernel argument that pointed at it. */
	uint32_t arg_index;
	/* Of inputs in exception dumps: 2 for a tensor, 7 for tiling data. */
	uint32_t input_type;
	/* It is of the whole model that the operator ran in, and follows the operator's own. */
	bool of_model;
	/* Unless 0, it is this mbuf of the chain that starts with tensor part_of of its role. */
	uint16_t part;
	uint32_t part_of;
	/* Its name in the message that held it, if any. */
	const char *name;
};

/* CANN's compare tool wants the first value to be a JSON object with the key "threadMode". */
struct npuq_dump_attr {
	const char *name;
	const char *value;
};

/* In the order of the words that dump_stats takes. */
enum npuq_stats_columns {
	NPUQ_STATS_MAX = 1 << 0,
	NPUQ_STATS_MIN = 1 << 1,
	NPUQ_STATS_AVG = 1 << 2,
	NPUQ_STATS_NAN = 1 << 3,
	NPUQ_STATS_NEGATIVE_INF = 1 << 4,
	NPUQ_STATS_POSITIVE_INF = 1 << 5,
	NPUQ_STATS_L2NORM = 1 << 6,
	NPUQ_STATS_DEFAULT = NPUQ_STATS_L2NORM - 1,
};

/* What a statistics file says of one tensor, padding included. */
struct npuq_recorded_stats {
	/* The NPUQ_STATS_ figures that it gives; the others are 0. With any comes the count. */
	uint32_t columns;
	struct npuq_stats stats;
};

/* Text is UTF-8. The writer takes null for empty text; the reader never gives null. */
struct npuq_dump {
	const char *op_name;
	/* These three are kept in the file's name; the ids in its header if the name lacks one. */
	const char *op_type;
	uint32_t task_id;
	uint32_t stream_id;
	/* Microseconds since 1970. */
	uint64_t time_us;
	const struct npuq_dump_tensor *tensors;
	size_t tensor_count;
	const struct npuq_dump_attr *attrs;
	size_t attr_count;
	/* Lines for a person to read, each ending in a newline. */
	const char *dfx_message;
	/* Set by the reader: "version 2", "legacy", "nano", "npy" or "statistics". */
	const char *container;
	/* Set by the reader: one for each tensor of a statistics file, and otherwise null. */
	const struct npuq_recorded_stats *recorded;
};

/* How a file is named. T is the local time, YYYYMMDDhhmmssmmm. */
enum npuq_dump_naming {
	/* <op type>.<op name>.<task>.<stream>.<microseconds> */
	NPUQ_DUMP_NAME_DATA,
	/* The same, with .csv */
	NPUQ_DUMP_NAME_STATISTICS,
	/* <op type>.<op name>.<task>.<T> */
	NPUQ_DUMP_NAME_EXCEPTION,
	/* exception_info.<stream>.<task>.<T> */
	NPUQ_DUMP_NAME_BRIEF,
	/* <op name>.custom.<T> */
	NPUQ_DUMP_NAME_CUSTOM,
};

/*
 * Writes @dump into @folder, which is created if it is missing. The file is private to its owner,
 * appears whole or not at all, and stays inside @folder whatever the operator is called. If its
 * name is taken, the time in the name moves on until one is free. A name that is too long becomes
 * a hash, listed in mapping.csv. @flags is 0 or NPUQ_FILE_SYNC. Unless @path is null, it receives
 * the file's path, which the caller frees.
 */
NPUQ_API int npuq_dump_write(const char *folder, enum npuq_dump_naming naming,
			     const struct npuq_dump *dump, uint32_t flags, char **path);

/*
 * Reads any container, a .npy file as one tensor, or a statistics file as tensors that are all
 * missing. Large payloads are mapped, so the file must not shrink until npuq_dump_close(). A short,
 * damaged or foreign file fails with -EBADMSG.
 */
NPUQ_API int npuq_dump_open(const char *path, struct npuq_dump **out);

/* Frees what the reader gave, and all that it points at. @dump may be null. */
NPUQ_API void npuq_dump_close(struct npuq_dump *dump);

/* Writes CANN's statistics CSV, with a row for each input and output, as npuq_dump_write() would. */
NPUQ_API int npuq_dump_write_stats(const char *folder, const struct npuq_dump *dump,
				   uint32_t columns, uint32_t flags, char **path);

/* An overflow is told by a dump of this operator, whose one UINT8 ND output is the payload. */
#define NPUQ_OVERFLOW_OP_TYPE "Opdebug"
#define NPUQ_OVERFLOW_OP_NAME "Node_OpDebug"
#define NPUQ_OVERFLOW_SIZE 2048

enum npuq_overflow_unit {
	NPUQ_OVERFLOW_AIC,
	NPUQ_OVERFLOW_AIV,
	NPUQ_OVERFLOW_AICPU,
	NPUQ_OVERFLOW_SDMA,
};

struct npuq_overflow {
	enum npuq_overflow_unit unit;
	uint64_t model_id, stream_id, task_id, task_type, context_id, thread_id, status;
	/* AIC and AIV only. */
	uint64_t pc_start, para_base, core_id, block_id;
	/* AICPU only. */
	uint64_t cpu_id;
	/* SDMA only. */
	uint64_t src_addr, dst_addr, channel_id;
};

NPUQ_API int npuq_overflow_encode(const struct npuq_overflow *overflow,
				  uint8_t payload[NPUQ_OVERFLOW_SIZE]);

/*
 * Gives a payload, old or new, as the JSON that CANN's tool makes of it, which the caller frees.
 * Fails with -EBADMSG if it is neither.
 */
NPUQ_API int npuq_overflow_decode(const void *payload, size_t size, char **json);

#endif
