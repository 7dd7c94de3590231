// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Opening a dump: telling the containers apart, and finding the payloads. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "dumpfile/mapping.h"
#include "dumpfile/reader.h"
#include "dumpfile/stats_table.h"
#include "dumpfile/writer.h"
#include "tensor/npy.h"

/* Up to this size, copying a file costs less than mapping it. */
#define SMALL_FILE (96 << 10)
#define TINY_FILE (8 << 10)
#define NANO_MAGIC "ZZZZ"
/* A legacy file starts with its version: field 1, of text. */
#define LEGACY_FIRST_BYTE 0x0a

/* Returns 1 if @room bytes are too few. A regular file is read short only at its end. */
static int read_whole(struct npuq_reader *reader, int fd, size_t room)
{
	uint8_t *data = npuq_arena_alloc(&reader->arena, room, 1);
	ssize_t got;

	if (!data)
		return npuq_fail_nomem();
	got = TEMP_FAILURE_RETRY(pread(fd, data, room, 0));
	if (got < 0)
		return npuq_fail_errno("%m");
	reader->file = (struct npuq_bytes){ data, got };
	return (size_t)got == room;
}

static int load_by_size(struct npuq_reader *reader, const char *path, int fd)
{
	struct stat status;
	int ret;

	if (fstat(fd, &status))
		return npuq_fail_errno("%m");
	if (!S_ISREG(status.st_mode))
		return npuq_fail(-EINVAL, "not a regular file");
	ret = status.st_size <= SMALL_FILE ? read_whole(reader, fd, status.st_size + 1) : 1;
	if (ret <= 0)
		return ret;
	ret = npuq_file_map(path, &reader->file);
	reader->mapped = !ret;
	return ret;
}

/* For a tiny file the system calls are most of the cost, so its size is not asked for first. */
static int load_file(struct npuq_reader *reader, const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK), ret;

	if (fd < 0)
		return npuq_fail_errno("%m");
	ret = read_whole(reader, fd, TINY_FILE) ? load_by_size(reader, path, fd) : 0;
	close(fd);
	return ret;
}

/* Hands out what follows the header, and returns how much is left over in @rest. */
static int place_payloads(struct npuq_reader *reader, struct npuq_bytes *rest)
{
	for (size_t i = 0; i < reader->dump.tensor_count; i++) {
		struct npuq_dump_tensor *each = &reader->tensors[i];

		if (each->mark == NPUQ_DUMP_MISSING)
			continue;
		if (each->tensor.size > rest->size)
			return npuq_damaged("cut short: %s %u needs %" PRIu64
					    " bytes, but only %zu remain",
					    npuq_role_name(each->role), each->index,
					    each->tensor.size, rest->size);
		each->tensor.data = rest->data;
		rest->data += each->tensor.size;
		rest->size -= each->tensor.size;
	}
	return 0;
}

static int read_framed(struct npuq_reader *reader, uint64_t length,
		       const struct npuq_name_fields *name)
{
	struct npuq_bytes header = { reader->file.data + sizeof(length), length }, rest;
	size_t after_prefix = reader->file.size - sizeof(length);
	bool nano;
	int ret;

	if (!length || length > after_prefix)
		return npuq_damaged("%s: it claims a header of %" PRIu64 " bytes, and %zu follow",
				    length && length <= NPUQ_DUMP_MAX_HEADER ?
					    "cut short" :
					    "not a dump, or a damaged one",
				    length, after_prefix);
	if (length > NPUQ_DUMP_MAX_HEADER)
		return npuq_damaged("its header of %" PRIu64 " bytes is past the limit of %d",
				    length, NPUQ_DUMP_MAX_HEADER);
	rest = (struct npuq_bytes){ header.data + length, after_prefix - length };
	nano = length >= strlen(NANO_MAGIC) && !memcmp(header.data, NANO_MAGIC, strlen(NANO_MAGIC));
	reader->dump.container = nano ? "nano" : "version 2";
	ret = nano ? npuq_read_nano(reader, header) :
		     npuq_read_protobuf(reader, header, false, name);
	if (!ret)
		ret = place_payloads(reader, &rest);
	if (!ret && rest.size && nano)
		return npuq_damaged("damaged: %zu bytes follow the last tensor", rest.size);
	reader->surplus = rest.size;
	return ret;
}

static int read_npy(struct npuq_reader *reader, const struct npuq_name_fields *name)
{
	struct npuq_npy *npy = npuq_arena_alloc(&reader->arena, 1, sizeof(*npy));
	int ret = npy ? npuq_npy_parse(reader->file, npy) : npuq_fail_nomem();

	if (ret)
		return ret;
	reader->heap = npy->copy;
	return npuq_reader_take_array(reader, &npy->tensor, name);
}

static int read_container(struct npuq_reader *reader, const struct npuq_name_fields *name)
{
	struct npuq_bytes file = reader->file;
	uint64_t length;

	if (npuq_is_npy(file))
		return read_npy(reader, name);
	if (name->npy)
		return npuq_damaged("not a .npy file");
	if (name->csv || npuq_stats_table_heading(file).length)
		return npuq_read_statistics(reader);
	if (file.size <= sizeof(length))
		return npuq_damaged("too short for a dump: %zu bytes", file.size);
	memcpy(&length, file.data, sizeof(length));
	if (length <= INT32_MAX || file.data[0] != LEGACY_FIRST_BYTE)
		return read_framed(reader, length, name);
	reader->dump.container = "legacy";
	return npuq_read_protobuf(reader, file, true, name);
}

static int take_from_name(struct npuq_reader *reader, const struct npuq_name_fields *name)
{
	struct npuq_dump *dump = &reader->dump;

	dump->op_type = npuq_arena_text(&reader->arena, name->op_type, strlen(name->op_type));
	if (!*dump->op_name)
		dump->op_name =
			npuq_arena_text(&reader->arena, name->op_name, strlen(name->op_name));
	dump->task_id = name->task_id ?: dump->task_id;
	dump->stream_id = name->stream_id ?: dump->stream_id;
	if (!dump->time_us && !name->exception)
		dump->time_us = name->time;
	return dump->op_type && dump->op_name ? 0 : npuq_fail_nomem();
}

struct npuq_reader *npuq_reader_new(void)
{
	struct npuq_arena arena = {};
	struct npuq_reader *reader = npuq_arena_alloc(&arena, 1, sizeof(*reader));

	if (reader)
		*reader = (struct npuq_reader){ .dump = { .op_name = "", .dfx_message = "" },
						.arena = arena };
	return reader;
}

int npuq_reader_open(const char *path, const struct npuq_name_fields *name,
		     struct npuq_reader **out)
{
	struct npuq_reader *reader = npuq_reader_new();
	int ret;

	if (!reader)
		return npuq_fail_nomem();
	ret = load_file(reader, path);
	if (!ret)
		ret = read_container(reader, name);
	if (!ret)
		ret = take_from_name(reader, name);
	if (ret) {
		npuq_dump_close(&reader->dump);
		return npuq_fail_in(ret, path);
	}
	if (reader->surplus)
		npuq_log(NPUQ_LOG_WARNING, "%s: %zu bytes follow the last tensor", path,
			 reader->surplus);
	*out = reader;
	return 0;
}

int npuq_dump_open(const char *path, struct npuq_dump **out)
{
	char *copy = strdup(path), *long_name = NULL, *name;
	const char *slash = strrchr(path, '/');
	struct npuq_mapping mapping = { .folder = "." };
	struct npuq_name_fields fields;
	struct npuq_reader *reader;
	int ret;

	if (!copy)
		return npuq_fail_nomem();
	name = copy;
	if (slash) {
		name += slash - path + 1;
		name[-1] = '\0';
		mapping.folder = copy;
	}
	ret = npuq_mapping_resolve(&mapping, name, &long_name);
	if (!ret) {
		npuq_dump_parse_name(long_name ?: name, &fields);
		ret = npuq_reader_open(path, &fields, &reader);
	}
	if (!ret)
		*out = &reader->dump;
	npuq_mapping_free(&mapping);
	free(long_name);
	free(copy);
	return ret;
}

void npuq_dump_close(struct npuq_dump *dump)
{
	struct npuq_reader *reader;
	struct npuq_arena arena;

	if (!dump)
		return;
	reader = container_of(dump, struct npuq_reader, dump);
	if (reader->mapped)
		npuq_file_unmap(&reader->file);
	free(reader->heap);
	arena = reader->arena;
	npuq_arena_free(&arena);
}
