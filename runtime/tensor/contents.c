// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The table comes last, so that the first tensor lies where a lone one does. It holds no offsets:
 * each tensor starts at the next multiple of 64, and so none can overlap another.
 */
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>

#include "common/error.h"
#include "common/text.h"
#include "tensor/contents.h"

#define TENSOR_ALIGNMENT 64
#define MAGIC 0x3147534dU /* "MSG1" */
/* Far above any group's size, and too small for a sum of them to overflow. */
#define LARGEST_TENSOR (1ULL << 50)

/* Each is followed by its dimensions and its terminated name. Then comes the terminated metadata. */
struct entry {
	uint32_t format;
	uint8_t dtype;
	uint8_t rank;
	uint16_t name_length;
};

/* The message's last bytes. */
struct footer {
	/* Of the entries and the metadata. */
	uint32_t table_size;
	uint32_t count;
	uint32_t magic;
};

#define LARGEST_ENTRY \
	(sizeof(struct entry) + NPUQ_MAX_RANK * sizeof(int64_t) + NPUQ_MESSAGE_MAX_NAME + 1)

static bool is_plain_text(struct npuq_text text)
{
	bool ascii = true, valid;
	json_t *string;

	for (size_t i = 0; i < text.length; i++) {
		unsigned char byte = text.data[i];

		if (byte < ' ' || byte == 0x7f)
			return false;
		ascii &= byte < 0x80;
	}
	if (ascii)
		return true;
	/* Jansson takes only valid UTF-8. */
	string = json_stringn(text.data, text.length);
	valid = string;
	json_decref(string);
	return valid;
}

static int check_name(struct npuq_text name, unsigned int count)
{
	if (!name.length && count > 1)
		return npuq_fail(-EINVAL, "each of several tensors needs a name");
	if (name.length > NPUQ_MESSAGE_MAX_NAME)
		return npuq_fail(-E2BIG, "the name '%.32s...' is longer than %d bytes", name.data,
				 NPUQ_MESSAGE_MAX_NAME);
	if (!is_plain_text(name))
		return npuq_fail(-EINVAL,
				 "the name '%.*s' is not UTF-8, or has a control character",
				 TEXT_ARGS(name));
	if (text_is(name, NPUQ_META_NAME))
		return npuq_fail(-EINVAL, "the name '%s' is kept for the metadata", NPUQ_META_NAME);
	return 0;
}

static int measure_tensor(const struct npuq_message_tensor *tensor, uint64_t *size)
{
	const struct npuq_tensor_desc *desc = &tensor->desc;
	int ret;

	if (desc->shape.rank > NPUQ_MAX_RANK)
		ret = npuq_fail(-EINVAL, "a shape has at most %d dimensions, not %u", NPUQ_MAX_RANK,
				desc->shape.rank);
	else if (desc->format == NPUQ_FORMAT_CONTENTS)
		ret = npuq_fail(-EINVAL, "%#x is not a format", desc->format);
	else
		ret = npuq_tensor_size(desc->dtype, desc->shape.dims, desc->shape.rank, size);
	if (!ret && *size > LARGEST_TENSOR)
		ret = npuq_fail(-EMSGSIZE, "%" PRIu64 " bytes can never fit in a group", *size);
	if (ret && tensor->name && *tensor->name)
		return npuq_fail(ret, "tensor '%s': %s", tensor->name, npuq_last_error());
	return ret;
}

static int by_name(const void *left, const void *right)
{
	return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static int check_unique(const struct npuq_message_tensor *tensors, unsigned int count)
{
	const char *names[NPUQ_MESSAGE_MAX_TENSORS];

	if (count < 2)
		return 0;
	for (unsigned int i = 0; i < count; i++)
		names[i] = tensors[i].name;
	qsort(names, count, sizeof(*names), by_name);
	for (unsigned int i = 1; i < count; i++)
		if (!strcmp(names[i - 1], names[i]))
			return npuq_fail(-EINVAL, "two tensors are named '%s'", names[i]);
	return 0;
}

static int check_meta(struct npuq_text meta, int error)
{
	json_error_t problem;
	/* JSON sets no limit on integers, and Python none either. */
	json_t *value =
		json_loadb(meta.data, meta.length,
			   JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &problem);
	bool is_object = json_is_object(value);

	if (!value)
		return npuq_fail(error, "the metadata is not JSON: line %d, column %d: %s",
				 problem.line, problem.column, problem.text);
	json_decref(value);
	return is_object ? 0 : npuq_fail(error, "the metadata is not a JSON object");
}

static bool needs_table(const struct npuq_contents_draft *draft)
{
	return draft->count != 1 || draft->meta.data || text_of(draft->tensors->name).length;
}

int npuq_contents_measure(const struct npuq_contents_draft *draft, uint64_t *size)
{
	uint64_t end = 0, table_size = draft->meta.length + 1;
	int ret;

	if (draft->count > NPUQ_MESSAGE_MAX_TENSORS)
		return npuq_fail(-E2BIG, "a message has at most %d tensors, not %u",
				 NPUQ_MESSAGE_MAX_TENSORS, draft->count);
	if (draft->meta.length > NPUQ_MESSAGE_MAX_META)
		return npuq_fail(-E2BIG, "metadata has at most %d bytes, not %zu",
				 NPUQ_MESSAGE_MAX_META, draft->meta.length);
	for (unsigned int i = 0; i < draft->count; i++) {
		const struct npuq_message_tensor *tensor = &draft->tensors[i];
		struct npuq_text name = text_of(tensor->name);
		uint64_t bytes;

		ret = check_name(name, draft->count);
		if (!ret)
			ret = measure_tensor(tensor, &bytes);
		if (ret)
			return ret;
		end = ALIGN(end, TENSOR_ALIGNMENT) + bytes;
		table_size += sizeof(struct entry) + tensor->desc.shape.rank * sizeof(int64_t) +
			      name.length + 1;
	}
	ret = check_unique(draft->tensors, draft->count);
	if (!ret && draft->meta.data)
		ret = check_meta(draft->meta, -EINVAL);
	if (!ret)
		*size = needs_table(draft) ? end + table_size + sizeof(struct footer) : end;
	return ret;
}

static uint8_t *put_text(uint8_t *to, struct npuq_text text)
{
	to = mempcpy(to, text.data ?: "", text.length);
	*to = '\0';
	return to + 1;
}

bool npuq_contents_write(const struct npuq_contents_draft *draft, uint8_t *start)
{
	uint8_t *to = start, *table;

	for (unsigned int i = 0; i < draft->count; i++) {
		struct npuq_message_tensor *tensor = &draft->tensors[i];
		size_t padding = -(size_t)(to - start) % TENSOR_ALIGNMENT;
		uint64_t size = 0;

		/* What was there before is not for another host to see. */
		memset(to, 0, padding);
		measure_tensor(tensor, &size);
		tensor->data = to + padding;
		tensor->size = size;
		to += padding + size;
	}
	if (!needs_table(draft))
		return false;
	table = to;
	for (unsigned int i = 0; i < draft->count; i++) {
		const struct npuq_tensor_desc *desc = &draft->tensors[i].desc;
		struct npuq_text name = text_of(draft->tensors[i].name);
		struct entry entry = { desc->format, desc->dtype, desc->shape.rank, name.length };

		to = mempcpy(to, &entry, sizeof(entry));
		to = mempcpy(to, desc->shape.dims, entry.rank * sizeof(int64_t));
		to = put_text(to, name);
	}
	to = put_text(to, draft->meta);
	memcpy(to, &(struct footer){ to - table, draft->count, MAGIC }, sizeof(struct footer));
	return true;
}

struct npuq_contents *npuq_contents_new(unsigned int count, size_t extra)
{
	struct npuq_contents *contents =
		malloc(sizeof(*contents) + count * sizeof(*contents->tensors) + extra);

	if (contents)
		*contents = (struct npuq_contents){ { contents->tensors, count } };
	return contents;
}

/* Takes one entry off the front of @table, which is private. */
static int take_entry(struct npuq_text *table, unsigned int count,
		      struct npuq_message_tensor *tensor)
{
	size_t dims_size, size;
	struct entry entry;
	const char *name;

	if (table->length < sizeof(entry))
		return npuq_fail(-EBADMSG, "it is cut short");
	memcpy(&entry, table->data, sizeof(entry));
	dims_size = entry.rank * sizeof(int64_t);
	size = sizeof(entry) + dims_size + entry.name_length + 1;
	if (entry.rank > NPUQ_MAX_RANK || size > table->length || table->data[size - 1])
		return npuq_fail(-EBADMSG, "a tensor's entry is malformed");
	name = table->data + sizeof(entry) + dims_size;
	*tensor =
		(struct npuq_message_tensor){ name, { entry.dtype, entry.format, { entry.rank } } };
	memcpy(tensor->desc.shape.dims, table->data + sizeof(entry), dims_size);
	*table = (struct npuq_text){ table->data + size, table->length - size };
	return check_name((struct npuq_text){ name, entry.name_length }, count);
}

static int decode(struct npuq_text table, struct npuq_bytes data, struct npuq_contents *contents)
{
	unsigned int count = contents->message.count;
	uint64_t end = 0;

	for (unsigned int i = 0; i < count; i++) {
		struct npuq_message_tensor *tensor = &contents->tensors[i];
		uint64_t start = ALIGN(end, TENSOR_ALIGNMENT), size;
		int ret = take_entry(&table, count, tensor);

		if (!ret)
			ret = measure_tensor(tensor, &size);
		if (ret)
			return ret;
		end = start + size;
		if (end > data.size)
			return npuq_fail(-EBADMSG, "tensor '%s' ends at byte %" PRIu64 " of %zu",
					 tensor->name, end, data.size);
		tensor->data = (uint8_t *)data.data + start;
		tensor->size = size;
	}
	if (end != data.size)
		return npuq_fail(-EBADMSG, "its tensors fill %" PRIu64 " bytes of %zu", end,
				 data.size);
	if (!table.length || table.length - 1 > NPUQ_MESSAGE_MAX_META ||
	    table.data[table.length - 1])
		return npuq_fail(-EBADMSG, "its metadata is malformed");
	contents->meta = (struct npuq_text){ table.data, table.length - 1 };
	contents->message.has_meta = contents->meta.length;
	return check_unique(contents->tensors, count);
}

int npuq_contents_read(struct npuq_bytes bytes, struct npuq_contents **out)
{
	struct npuq_contents *contents;
	struct footer footer = {};
	char *table;

	if (bytes.size >= sizeof(footer)) {
		bytes.size -= sizeof(footer);
		memcpy(&footer, bytes.data + bytes.size, sizeof(footer));
		/* The compiler must not go back to the original for a field. */
		__asm__ volatile("" : "+m"(footer));
	}
	if (footer.magic != MAGIC || footer.count > NPUQ_MESSAGE_MAX_TENSORS ||
	    footer.table_size > bytes.size ||
	    footer.table_size > footer.count * LARGEST_ENTRY + NPUQ_MESSAGE_MAX_META + 1)
		return npuq_fail(-EBADMSG, "the message does not end in its table of contents");
	contents = npuq_contents_new(footer.count, footer.table_size);
	if (!contents)
		return npuq_fail_nomem();
	bytes.size -= footer.table_size;
	table = memcpy(contents->tensors + footer.count, bytes.data + bytes.size,
		       footer.table_size);
	__asm__ volatile("" : : "r"(table) : "memory");
	if (decode((struct npuq_text){ table, footer.table_size }, bytes, contents)) {
		free(contents);
		return npuq_fail_in(-EBADMSG, "the message's table of contents is damaged");
	}
	*out = contents;
	return 0;
}

void npuq_message_close(struct npuq_message *message)
{
	struct npuq_contents *contents = (struct npuq_contents *)message, *next;

	for (; contents; contents = next) {
		next = contents->next;
		free(contents);
	}
}

const struct npuq_message_tensor *npuq_message_find(const struct npuq_message *message,
						    const char *name)
{
	if (!name && message->count == 1)
		return message->tensors;
	for (unsigned int i = 0; name && i < message->count; i++)
		if (!strcmp(message->tensors[i].name, name))
			return &message->tensors[i];
	if (name)
		npuq_set_error(-ENOENT, "the message has no tensor named '%s'", name);
	else
		npuq_set_error(-ENOENT, "the message has %u tensors, not one", message->count);
	return NULL;
}

int npuq_message_meta(const struct npuq_message *message, const char **json)
{
	struct npuq_text meta = ((const struct npuq_contents *)message)->meta;
	int ret = meta.length ? check_meta(meta, -EBADMSG) : 0;

	if (!ret)
		*json = meta.length ? meta.data : "{}";
	return ret;
}
