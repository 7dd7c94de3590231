/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef NPUQ_COMMON_TEXT_H
#define NPUQ_COMMON_TEXT_H

#include <ctype.h>
#include <string.h>

#include <npuq/base.h>

/* The arguments for a "%.*s" in an error, cut so that the cause still fits after it. */
#define TEXT_ARGS(text) (int)((text).length < 200 ? (text).length : 200), (text).data ?: ""

static inline struct npuq_text text_of(const char *string)
{
	return (struct npuq_text){ string, string ? strlen(string) : 0 };
}

static inline bool text_equal(struct npuq_text a, struct npuq_text b)
{
	return a.length == b.length && (!a.length || !memcmp(a.data, b.data, a.length));
}

#define text_is(text, literal) text_equal(text, NPUQ_TEXT(literal))

/* Letter case aside. */
static inline bool text_is_word(struct npuq_text text, const char *word)
{
	return text.length == strlen(word) &&
	       (!text.length || !strncasecmp(text.data, word, text.length));
}

static inline struct npuq_text text_trimmed(struct npuq_text text)
{
	while (text.length && isspace((unsigned char)text.data[0]))
		text = (struct npuq_text){ text.data + 1, text.length - 1 };
	while (text.length && isspace((unsigned char)text.data[text.length - 1]))
		text.length--;
	return text;
}

/* Takes @prefix off the front of @text, if it is there. */
static inline bool text_skip(struct npuq_text *text, const char *prefix)
{
	size_t length = strlen(prefix);

	if (text->length < length || memcmp(text->data, prefix, length) != 0)
		return false;
	*text = (struct npuq_text){ text->data + length, text->length - length };
	return true;
}

static inline struct npuq_text text_without_bom(struct npuq_text text)
{
	text_skip(&text, "\xef\xbb\xbf");
	return text;
}

static inline struct npuq_text text_of_file(struct npuq_bytes file)
{
	return text_without_bom((struct npuq_text){ (const char *)file.data, file.size });
}

static inline bool bytes_start_with(struct npuq_bytes bytes, const char *prefix)
{
	return text_skip(&(struct npuq_text){ (const char *)bytes.data, bytes.size }, prefix);
}

#endif
