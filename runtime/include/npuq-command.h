/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * What the npuq command shares with the library besides the API. This header is not installed, and
 * libnpuq.so does not export these calls: the command is linked with the library's objects.
 */
#ifndef NPUQ_COMMAND_SUPPORT_H
#define NPUQ_COMMAND_SUPPORT_H

#include <stdio.h>

#include <npuq/compare.h>
#include <npuq/message.h>

/* Creates @path and its missing parents, private to the caller. An existing folder is fine. */
int npuq_make_folders(const char *path);

/* A file being written out of sight. One thread uses it at a time. */
struct npuq_file;

/* Starts a file that will be named @path. The caller ends it with commit or discard. */
int npuq_file_create(const char *path, enum npuq_file_flags flags, struct npuq_file **out);

/* Appends, without buffering. After a failure npuq_file_commit() fails too. */
int npuq_file_write(struct npuq_file *file, const void *data, size_t size);

/* Gives the file its name. @file is freed either way, and a failure leaves nothing behind. */
int npuq_file_commit(struct npuq_file *file);

/* Frees @file, which may be null, and removes what was written. */
void npuq_file_discard(struct npuq_file *file);

/*
 * Writes the data dumps that this user's killed processes have left; for root, every user's, each in a
 * child with that user's rights. @elsewhere stands in for a dump_path that is missing or read-only here.
 * What was written is logged. So is what could not be, which stays, and gives an error. Otherwise it
 * returns whether there was anything.
 */
int npuq_leftovers_collect(const char *elsewhere);

/* The same on a thread, now and after each death, until the process ends. @elsewhere must last. */
int npuq_leftovers_follow(const char *elsewhere);

/* The variables that "npuq run" sets, and the queue that its program makes once it is watched. */
#define NPUQ_RUN_GROUP "NPUQ_RUN_GROUP"
#define NPUQ_RUN_NO_COPY "NPUQ_RUN_NO_COPY"
#define NPUQ_RUN_SIGN "ascendcl"

#define NPUQ_NPY_HEADER_SIZE 1024

/*
 * Makes the header that turns a tensor's bytes, as they are, into a file for numpy.load(). Returns
 * its length, or -ENOTSUP for a type that numpy lacks.
 */
int npuq_npy_header(const struct npuq_tensor_desc *desc, char header[NPUQ_NPY_HEADER_SIZE]);

/* Appends a .npz file with the message's tensors and metadata, which loads without pickle. */
int npuq_npz_write(const struct npuq_message *message, struct npuq_file *file);

/*
 * Makes a message of a .npy or .npz @file, and waits as npuq_message_alloc() does. -EBADMSG or
 * -ENOTSUP if no message can hold all that it has.
 */
int npuq_message_from_numpy(struct npuq_group *group, struct npuq_bytes file, int64_t timeout_ns,
			    struct npuq_mbuf **out);

/*
 * Prints the JSON form with the @count operators in @ops, or with all of them if @ops is null. All
 * of them load back to the same bytes; a warning is logged for a file that holds more than the
 * form can say, such as unknown records.
 */
int npuq_dbg_print_json(const struct npuq_dbg *dbg, const uint32_t *ops, size_t count, FILE *to);

/*
 * The two parts of CANN's statistics CSV. There is a row for each input and output, taken in the
 * device's order; its cells are empty if the tensor is missing or holds no numbers. Where rows of
 * several dumps share a table, @file adds a last column; otherwise it is false, or null. Errors of
 * the stream are left in it.
 */
void npuq_dump_print_stats_header(FILE *to, enum npuq_stats_columns columns, bool file);
int npuq_dump_print_stats(FILE *to, const struct npuq_dump *dump, enum npuq_stats_columns columns,
			  const char *file);

/* Whether a tensor that hint number @index speaks of has been read so far. */
bool npuq_dump_tree_hint_matched(const struct npuq_dump_tree *tree, size_t index);

/* The side that has the operator; if both do, the tested one. */
static inline const struct npuq_dump_entry *npuq_row_entry(const struct npuq_compare_row *row)
{
	return row->tested.entry ?: row->reference.entry;
}

/* A new Jansson value: a number, or "nan", "inf" or "-inf", for which JSON has none. */
struct json_t *npuq_json_real(double value);

/* The same for a number that is negative if it is not known, and then gives JSON's null. */
struct json_t *npuq_json_known(int64_t number);

enum npuq_report_format {
	/* The table of CANN's compare tool. */
	NPUQ_REPORT_CSV,
	NPUQ_REPORT_JSON,
	/* One page that needs no other file. */
	NPUQ_REPORT_HTML,
};

/* Errors of the stream are left in it. */
int npuq_comparison_print(const struct npuq_comparison *comparison, enum npuq_report_format format,
			  FILE *to);

#endif
