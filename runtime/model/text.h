/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef NPUQ_MODEL_TEXT_H
#define NPUQ_MODEL_TEXT_H

#include <string.h>

#include <npuq/model.h>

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

#endif
