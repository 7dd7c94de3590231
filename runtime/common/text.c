// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <locale.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

#include <npuq-command.h>

#define ESCAPE_LENGTH 4

static locale_t utf8;

static void load_utf8(void)
{
	utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
}

/* The length of the printable character at @text, or 0. */
static size_t printable_length(const char *text, size_t length)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	mbstate_t state = {};
	locale_t callers;
	wchar_t wide;
	size_t used;

	if ((unsigned char)*text < 0x7f)
		return *text >= ' ';
	pthread_once(&once, load_utf8);
	callers = uselocale(utf8);
	used = mbrtowc(&wide, text, length, &state);
	if (used > length || !iswprint(wide))
		used = 0;
	uselocale(callers);
	return used;
}

char *npuq_printable(char *out, size_t size, const char *text, size_t length)
{
	size_t written = 0;

	/* Most text is plain ASCII throughout, and a loop that polls has an error's on each turn. */
	while (written < length && written + 1 < size && text[written] >= ' ' &&
	       text[written] < 0x7f)
		written++;
	if (written)
		memcpy(out, text, written);
	for (size_t read = written; read < length;) {
		size_t plain = printable_length(text + read, length - read);

		if (written + (plain ?: ESCAPE_LENGTH) >= size)
			break;
		if (plain)
			memcpy(out + written, text + read, plain);
		else
			sprintf(out + written, "\\x%02x", (unsigned char)text[read]);
		written += plain ?: ESCAPE_LENGTH;
		read += plain ?: 1;
	}
	if (size)
		out[written] = '\0';
	return out;
}
