// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The dictionary file: a line "ID:NAME" for each name. CANN's has no escapes, so only a name that
 * would not survive gets them, and the id tells a reader whether "\x41" is one.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "common/error.h"
#include "common/text.h"
#include "profile/names.h"

#define ESCAPE_LENGTH 4

typedef array_of(char) char_array;

static int is_plain(struct npuq_text text, char_array *scratch)
{
	if (array_reserve(scratch, ESCAPE_LENGTH * text.length + 1))
		return -ENOMEM;
	npuq_printable(scratch->items, scratch->capacity, text.data, text.length);
	return strlen(scratch->items) == text.length && text_trimmed(text).length == text.length;
}

static void print_escaped(FILE *to, struct npuq_text text)
{
	for (size_t i = 0; i < text.length; i++) {
		unsigned char byte = text.data[i];

		if (byte > ' ' && byte < 0x7f && byte != '\\')
			putc(byte, to);
		else
			fprintf(to, "\\x%02x", byte);
	}
}

int npuq_names_print(struct npuq_names *names, FILE *to)
{
	char_array scratch = {};
	int plain = 0;

	pthread_mutex_lock(&names->lock);
	for (uint32_t index = 0; index < names->table.entries.count; index++) {
		const struct npuq_name *name = npuq_name_at(names, index);

		plain = is_plain(name->text, &scratch);
		if (plain < 0)
			break;
		fprintf(to, "%" PRIu64 ":", name->id);
		if (plain)
			fwrite(name->text.data, 1, name->text.length, to);
		else
			print_escaped(to, name->text);
		putc('\n', to);
	}
	pthread_mutex_unlock(&names->lock);
	array_free(&scratch);
	if (plain < 0)
		return plain;
	return fflush(to) || ferror(to) ? npuq_fail_errno("cannot write the dictionary: %m") : 0;
}

/* @to has room for all of @text. */
static struct npuq_text unescape(struct npuq_text text, char *to)
{
	size_t length = 0;

	for (size_t i = 0; i < text.length; i++) {
		const char *at = text.data + i;

		if (text.length - i >= ESCAPE_LENGTH && at[0] == '\\' && at[1] == 'x' &&
		    isxdigit((unsigned char)at[2]) && isxdigit((unsigned char)at[3])) {
			to[length++] = strtol((char[]){ at[2], at[3], 0 }, NULL, 16);
			i += ESCAPE_LENGTH - 1;
		} else {
			to[length++] = *at;
		}
	}
	return (struct npuq_text){ to, length };
}

static bool read_id(struct npuq_text text, uint64_t *id)
{
	*id = 0;
	for (size_t i = 0; i < text.length; i++)
		if (!isdigit((unsigned char)text.data[i]) || __builtin_mul_overflow(*id, 10, id) ||
		    __builtin_add_overflow(*id, text.data[i] - '0', id))
			return false;
	return text.length;
}

static int read_entry(struct npuq_names *names, struct npuq_text line, char_array *scratch)
{
	const char *colon = memchr(line.data, ':', line.length);
	struct npuq_text text, unescaped;
	const struct npuq_name *name;
	uint64_t id;

	if (!colon ||
	    !read_id(text_trimmed((struct npuq_text){ line.data, colon - line.data }), &id))
		return npuq_fail(-EBADMSG, "it does not start with a 64-bit id and a colon");
	text = text_trimmed((struct npuq_text){ colon + 1, line.data + line.length - colon - 1 });
	if (!text.length)
		return npuq_fail(-EBADMSG, "it has no name");
	if (array_reserve(scratch, text.length))
		return -ENOMEM;
	unescaped = unescape(text, scratch->items);
	name = npuq_names_add(names, npuq_name_id(unescaped) == id ? unescaped : text, &id);
	if (!name)
		return -ENOMEM;
	if (name->id != id)
		return npuq_fail(-EBADMSG, "'%.*s' has another id on an earlier line",
				 TEXT_ARGS(text));
	return 0;
}

static int read_lines(struct npuq_names *names, const char *path, struct npuq_text rest)
{
	char_array scratch = {};
	int ret = 0;

	for (size_t number = 1; !ret && rest.length; number++) {
		const char *end = memchr(rest.data, '\n', rest.length);
		size_t length = end ? (size_t)(end + 1 - rest.data) : rest.length;
		struct npuq_text line = text_trimmed((struct npuq_text){ rest.data, length });

		ret = line.length ? read_entry(names, line, &scratch) : 0;
		if (ret)
			npuq_set_error(ret, "%s: line %zu: %s", path, number, npuq_last_error());
		rest = (struct npuq_text){ rest.data + length, rest.length - length };
	}
	array_free(&scratch);
	return ret;
}

int npuq_names_load(const char *path, struct npuq_names **out)
{
	struct npuq_names *names = NULL;
	struct npuq_bytes file;
	int ret = npuq_file_map(path, &file);

	if (ret)
		return ret;
	ret = npuq_names_create(&names);
	if (!ret)
		ret = read_lines(names, path, text_of_file(file));
	npuq_file_unmap(&file);
	if (ret)
		npuq_names_destroy(names);
	else
		*out = names;
	return ret;
}
