/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The names of dump files, made and taken apart. */
#ifndef NPUQ_DUMPFILE_NAMES_H
#define NPUQ_DUMPFILE_NAMES_H

#include <limits.h>
#include <time.h>

#include <npuq/dump.h>
#include <npuq/model.h>

#define NPUQ_STAMP_SIZE 32

/* Writes YYYYMMDDhhmmss, and returns its length. */
size_t npuq_format_local_time(char stamp[NPUQ_STAMP_SIZE], time_t time);

/* A model's name is kept as it is, as far as one folder's name can hold it. */
void npuq_model_folder_name(char name[NAME_MAX + 1], struct npuq_text model);

/* Turns an operator's name or type into the form that it takes in a file's name. */
void npuq_dump_sanitise(char *text);

/* The name for @dump, its time moved on by @ticks of the last digit. Null if out of memory. */
char *npuq_dump_file_name(enum npuq_dump_naming naming, const struct npuq_dump *dump,
			  unsigned int ticks);

/* The number that stands in for @name in @folder when that is too long. */
uint64_t npuq_dump_name_hash(enum npuq_dump_naming naming, const char *folder, const char *name);

#define NPUQ_NPY_SUFFIX ".npy"
#define NPUQ_CSV_SUFFIX ".csv"

/* What a file's name tells. A name of no known form is taken whole as the operator's. */
struct npuq_name_fields {
	const char *op_type, *op_name;
	/* What follows the time, as for one thread's slice of an FFTS+ operator. */
	const char *slice;
	uint32_t task_id, stream_id;
	/* The digits as they stand, or 0. */
	uint64_t time;
	bool has_ids, exception, csv;
	/* A .npy file holds one tensor of the operator. */
	bool npy;
	enum npuq_role role;
	uint32_t index;
	/* MindSpore adds its layout, and the time is the tensor's own and not the operator's. */
	enum npuq_format format;
	bool own_time;
};

/* Cuts @name up, and points @fields into it. */
void npuq_dump_parse_name(char *name, struct npuq_name_fields *fields);

/* The same for the name of an array in a .npz, in which a number after a dot is no index. */
void npuq_dump_parse_array_name(char *name, struct npuq_name_fields *fields);

bool npuq_ends_with(const char *text, const char *suffix);

#endif
