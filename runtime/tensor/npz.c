// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * A .npz file is a zip archive of .npy files. What a .npy header cannot say of a tensor is in the
 * member's comment, as JSON, which numpy passes over.
 */
#include <iconv.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <zip.h>

#include "common/error.h"
#include "common/text.h"
#include "tensor/contents.h"
#include "tensor/npz.h"

#define SUFFIX ".npy"
/* What numpy.savez() calls the first array that has no name. */
#define UNNAMED "arr_0"
/* Deflate's best ratio. */
#define MOST_INFLATION 1032
#define COPIED_AT_ONCE ((size_t)256 << 10)

bool npuq_is_npz(struct npuq_bytes file)
{
	return bytes_start_with(file, "PK\3\4") || bytes_start_with(file, "PK\5\6");
}

static int fail_zip(int code, zip_error_t *error)
{
	if (zip_error_code_zip(error) == ZIP_ER_MEMORY)
		return npuq_fail_nomem();
	return npuq_fail(code, "%s", zip_error_strerror(error));
}

/* An archive in memory. Closing it frees @source. */
static int open_archive(struct npuq_bytes bytes, int flags, zip_source_t **source, zip_t **archive)
{
	zip_error_t error;
	int ret = 0;

	zip_error_init(&error);
	*source = zip_source_buffer_create(bytes.data, bytes.size, 0, &error);
	*archive = *source ? zip_open_from_source(*source, flags, &error) : NULL;
	if (!*archive) {
		ret = fail_zip(-EBADMSG, &error);
		zip_source_free(*source);
	}
	zip_error_fini(&error);
	return ret;
}

static int unpack(zip_t *archive, const zip_stat_t *member, struct npuq_arena *arena,
		  struct npuq_bytes *bytes)
{
	zip_file_t *file;
	uint8_t *data;
	int64_t got;
	int ret = 0;

	data = npuq_arena_alloc(arena, member->size + 1, 1);
	if (!data)
		return npuq_fail_nomem();
	file = zip_fopen_index(archive, member->index, 0);
	if (!file)
		return fail_zip(-EBADMSG, zip_get_error(archive));
	got = zip_fread(file, data, member->size);
	/* The checksum is compared by the read that finds the end. */
	if (got != (int64_t)member->size || zip_fread(file, data + got, 1))
		ret = zip_error_code_zip(zip_file_get_error(file)) ?
			      fail_zip(-EBADMSG, zip_file_get_error(file)) :
			      npuq_fail(-EBADMSG, "its size is not the one that is listed");
	zip_fclose(file);
	*bytes = (struct npuq_bytes){ data, member->size };
	return ret;
}

static int read_meta(struct npuq_bytes bytes, struct npuq_arena *arena, const char **meta)
{
	struct npuq_bytes string;
	size_t left, room;
	char *from, *to;
	iconv_t convert;
	bool wide;
	int ret = npuq_npy_parse_string(bytes, &string, &wide);

	if (ret)
		return ret;
	from = npuq_arena_text(arena, (const char *)string.data, string.size);
	*meta = to = from && wide ? arena_new(arena, char, string.size + 1) : from;
	if (!to)
		return npuq_fail_nomem();
	if (wide) {
		convert = iconv_open("UTF-8", "WCHAR_T");
		if (convert == (iconv_t)-1)
			return npuq_fail_errno("%m");
		left = room = string.size;
		iconv(convert, &from, &left, &to, &room);
		iconv_close(convert);
		if (left)
			return npuq_fail(-EBADMSG, "its text is not Unicode");
	}
	*meta = text_without_bom(text_of(*meta)).data;
	return 0;
}

/* Returns false for a comment that is not ours. */
static bool read_comment(const char *comment, struct npuq_tensor_desc *desc, bool *unnamed)
{
	json_t *root = json_loads(comment ?: "", 0, NULL), *shape = NULL;
	const char *dtype;
	json_int_t format;
	int named;
	bool ours = !json_unpack(root, "{s:{s:s,s:I,s:o,s:b}}", "npuq", "dtype", &dtype, "format",
				 &format, "shape", &shape, "named", &named) &&
		    !npuq_dtype_parse(dtype, &desc->dtype) &&
		    json_array_size(shape) <= NPUQ_MAX_RANK;

	if (ours) {
		desc->format = (uint32_t)format;
		desc->shape.rank = json_array_size(shape);
		for (uint32_t i = 0; i < desc->shape.rank; i++)
			desc->shape.dims[i] = json_integer_value(json_array_get(shape, i));
		*unnamed = !named;
	}
	json_decref(root);
	return ours;
}

/* Returns its length, or a negative errno. */
static int make_header(const struct npuq_tensor_desc *desc, char header[NPUQ_NPY_HEADER_SIZE])
{
	int ret = npuq_npy_header(desc, header);

	return ret == -ENOTSUP ? npuq_npy_opaque_header(desc, header) : ret;
}

/* zip keeps the comment of a member that it replaces. */
static bool is_about(const struct npuq_tensor_desc *desc, struct npuq_bytes member)
{
	char header[NPUQ_NPY_HEADER_SIZE];
	int length = make_header(desc, header);

	return length > 0 && (size_t)length <= member.size && !memcmp(member.data, header, length);
}

static struct npuq_text name_of(const zip_stat_t *member)
{
	struct npuq_text name = text_of(member->name);

	if (!strcmp(strrchr(name.data, '.') ?: "", SUFFIX))
		name.length -= strlen(SUFFIX);
	return name;
}

static int read_array(zip_t *archive, const zip_stat_t *member, struct npuq_bytes bytes,
		      struct npuq_arena *arena, struct npuq_npz_array *array)
{
	struct npuq_tensor *tensor = &array->npy.tensor;
	struct npuq_text name = name_of(member);
	struct npuq_tensor_desc desc;
	bool described, unnamed = false;
	int ret;

	described = read_comment(zip_file_get_comment(archive, member->index, NULL, 0), &desc,
				 &unnamed) &&
		    is_about(&desc, bytes);
	ret = npuq_npy_parse_as(bytes, described ? &desc : NULL, &array->npy);
	if (ret)
		return ret;
	if (array->npy.copy) {
		tensor->data = memcpy((void *)bytes.data, tensor->data, tensor->size);
		free(array->npy.copy);
		array->npy.copy = NULL;
	}
	array->name = npuq_arena_text(arena, name.data, unnamed ? 0 : name.length);
	return array->name ? 0 : npuq_fail_nomem();
}

static int in_member(int error, const zip_stat_t *member)
{
	return error ? npuq_fail(error, "member '%.200s': %s", member->name, npuq_last_error()) : 0;
}

/* Members that overlap could claim the same bytes again and again. */
static int claim(const zip_stat_t *member, uint64_t *unclaimed)
{
	if (member->comp_method != ZIP_CM_STORE && member->comp_method != ZIP_CM_DEFLATE)
		return npuq_fail(-ENOTSUP, "it is compressed in a way that numpy does not use");
	if (member->comp_size > *unclaimed ||
	    member->size / (member->comp_method == ZIP_CM_STORE ? 1 : MOST_INFLATION) >
		    member->comp_size)
		return npuq_fail(-EBADMSG, "it claims more bytes than the file can hold");
	*unclaimed -= member->comp_size;
	return 0;
}

static int list_member(struct npuq_npz_archive *archive, uint64_t index, struct npuq_arena *arena,
		       uint64_t *unclaimed)
{
	struct npuq_text name;
	zip_stat_t member;
	const char *copy;
	int ret;

	if (zip_stat_index(archive->zip, index, 0, &member))
		return fail_zip(-EBADMSG, zip_get_error(archive->zip));
	ret = claim(&member, unclaimed);
	if (ret)
		return in_member(ret, &member);
	name = name_of(&member);
	if (text_is(name, NPUQ_META_NAME)) {
		archive->meta_index = (int64_t)index;
		return 0;
	}
	copy = npuq_arena_text(arena, name.data, name.length);
	archive->members[archive->count++] = (struct npuq_npz_member){ copy, index };
	return copy ? 0 : npuq_fail_nomem();
}

int npuq_npz_open(struct npuq_bytes file, struct npuq_arena *arena, struct npuq_npz_archive **out)
{
	struct npuq_npz_archive *archive = *out = arena_new(arena, struct npuq_npz_archive, 1);
	uint64_t unclaimed = file.size;
	zip_source_t *source;
	int64_t count;
	int ret;

	if (!archive)
		return npuq_fail_nomem();
	*archive = (struct npuq_npz_archive){ .meta_index = -1, .lock = PTHREAD_MUTEX_INITIALIZER };
	ret = open_archive(file, ZIP_RDONLY, &source, &archive->zip);
	if (ret)
		return npuq_fail_in(ret, "not a whole .npz file");
	count = zip_get_num_entries(archive->zip, 0);
	archive->members = arena_new(arena, struct npuq_npz_member, count);
	ret = archive->members ? 0 : npuq_fail_nomem();
	for (int64_t i = 0; !ret && i < count; i++)
		ret = list_member(archive, i, arena, &unclaimed);
	return ret;
}

void npuq_npz_close(struct npuq_npz_archive *archive)
{
	if (archive && archive->zip)
		zip_discard(archive->zip);
}

/* Into @meta; or, if that is null, into @array. */
static int read_member(zip_t *archive, uint64_t index, struct npuq_arena *arena,
		       struct npuq_npz_array *array, const char **meta)
{
	struct npuq_bytes bytes;
	zip_stat_t member;
	int ret;

	if (zip_stat_index(archive, index, 0, &member))
		return fail_zip(-EBADMSG, zip_get_error(archive));
	ret = unpack(archive, &member, arena, &bytes);
	if (!ret && !npuq_is_npy(bytes))
		ret = npuq_fail(-EBADMSG, "not a .npy file");
	if (!ret)
		ret = meta ? read_meta(bytes, arena, meta) :
			     read_array(archive, &member, bytes, arena, array);
	return in_member(ret, &member);
}

int npuq_npz_read(struct npuq_npz_archive *archive, size_t place, struct npuq_arena *arena,
		  struct npuq_npz_array *out)
{
	int ret;

	pthread_mutex_lock(&archive->lock);
	ret = read_member(archive->zip, archive->members[place].index, arena, out, NULL);
	pthread_mutex_unlock(&archive->lock);
	return ret;
}

int npuq_npz_parse(struct npuq_bytes file, struct npuq_arena *arena, struct npuq_npz *npz)
{
	struct npuq_npz_archive *archive;
	int ret = npuq_npz_open(file, arena, &archive);

	if (!ret) {
		*npz = (struct npuq_npz){ arena_new(arena, struct npuq_npz_array, archive->count) };
		ret = npz->arrays ? 0 : npuq_fail_nomem();
	}
	for (; !ret && npz->count < archive->count; npz->count++)
		ret = npuq_npz_read(archive, npz->count, arena, &npz->arrays[npz->count]);
	if (!ret && archive->meta_index >= 0)
		ret = read_member(archive->zip, archive->meta_index, arena, NULL, &npz->meta);
	npuq_npz_close(archive);
	return ret;
}

/* @header and @data must last until the archive is closed. */
static int add_member(zip_t *archive, const char *name, struct npuq_bytes header,
		      struct npuq_bytes data, const char *comment)
{
	const zip_buffer_fragment_t fragments[] = { { (uint8_t *)header.data, header.size },
						    { (uint8_t *)data.data, data.size } };
	zip_source_t *source = zip_source_buffer_fragment(archive, fragments, data.size ? 2 : 1, 0);
	char path[NPUQ_MESSAGE_MAX_NAME + sizeof(SUFFIX)];
	int64_t index;

	snprintf(path, sizeof(path), "%s" SUFFIX, name);
	index = source ? zip_file_add(archive, path, source, ZIP_FL_ENC_UTF_8) : -1;
	if (index < 0)
		zip_source_free(source);
	if (index < 0 || zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) ||
	    (comment && zip_file_set_comment(archive, index, comment, strlen(comment), 0)))
		return fail_zip(-EINVAL, zip_get_error(archive));
	return 0;
}

static char *make_comment(const struct npuq_message_tensor *tensor)
{
	const struct npuq_tensor_desc *desc = &tensor->desc;
	json_t *shape = json_array(), *root;
	char *text;

	for (uint32_t i = 0; i < desc->shape.rank; i++)
		json_array_append_new(shape, json_integer(desc->shape.dims[i]));
	root = json_pack("{s:{s:s,s:I,s:o,s:b}}", "npuq", "dtype", npuq_dtype_name(desc->dtype),
			 "format", (json_int_t)desc->format, "shape", shape, "named",
			 *tensor->name);
	text = json_dumps(root, 0);
	json_decref(root);
	return text;
}

static int add_tensor(zip_t *archive, const struct npuq_message_tensor *tensor,
		      char header[NPUQ_NPY_HEADER_SIZE])
{
	char *comment = make_comment(tensor);
	int ret = comment ? make_header(&tensor->desc, header) : npuq_fail_nomem();

	if (ret >= 0)
		ret = add_member(archive, *tensor->name ? tensor->name : UNNAMED,
				 (struct npuq_bytes){ (uint8_t *)header, ret },
				 (struct npuq_bytes){ tensor->data, tensor->size }, comment);
	free(comment);
	return ret;
}

static int add_meta(zip_t *archive, const struct npuq_message *message,
		    char header[NPUQ_NPY_HEADER_SIZE])
{
	const char *meta;
	int ret = npuq_message_meta(message, &meta);

	if (ret)
		return ret;
	return add_member(archive, NPUQ_META_NAME,
			  (struct npuq_bytes){ (uint8_t *)header,
					       npuq_npy_string_header(strlen(meta), header) },
			  (struct npuq_bytes){ (const uint8_t *)meta, strlen(meta) }, NULL);
}

static int copy_out(zip_source_t *source, struct npuq_file *file)
{
	char *buffer = malloc(COPIED_AT_ONCE);
	int64_t got = 0;
	int ret = 0;

	if (!buffer)
		return npuq_fail_nomem();
	if (zip_source_open(source))
		got = -1;
	while (!ret && got >= 0 && (got = zip_source_read(source, buffer, COPIED_AT_ONCE)) > 0)
		ret = npuq_file_write(file, buffer, got);
	free(buffer);
	return got < 0 ? fail_zip(-EIO, zip_source_error(source)) : ret;
}

int npuq_npz_write(const struct npuq_message *message, struct npuq_file *file)
{
	char(*headers)[NPUQ_NPY_HEADER_SIZE] = calloc(message->count + 1, sizeof(*headers));
	zip_source_t *source;
	zip_t *archive;
	int ret;

	if (!headers)
		return npuq_fail_nomem();
	ret = open_archive((struct npuq_bytes){}, ZIP_TRUNCATE, &source, &archive);
	if (ret)
		goto free_headers;
	zip_source_keep(source);
	for (unsigned int i = 0; !ret && i < message->count; i++)
		ret = add_tensor(archive, &message->tensors[i], headers[i]);
	/* libzip writes no archive without a member. */
	if (!ret && (message->has_meta || !message->count))
		ret = add_meta(archive, message, headers[message->count]);
	if (!ret && zip_close(archive))
		ret = fail_zip(-EIO, zip_get_error(archive));
	if (ret)
		zip_discard(archive);
	else
		ret = copy_out(source, file);
	zip_source_free(source);
free_headers:
	free(headers);
	return ret;
}
