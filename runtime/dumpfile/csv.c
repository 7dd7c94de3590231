// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include <npuq-command.h>

#include "dumpfile/csv.h"

static locale_t c_locale;

void npuq_csv_text(FILE *to, const char *text)
{
	size_t length = strlen(text), room = 4 * length + 1;
	char small[1024], *large = room > sizeof(small) ? malloc(room) : NULL;
	char *shown = npuq_printable(large ?: small, large ? room : sizeof(small), text, length);
	/* Some spreadsheets split at semicolons. */
	bool quoted = strpbrk(shown, ",;\"");
	char first = shown[strspn(shown, " ")];

	if (quoted)
		putc('"', to);
	if (first && strchr("=+-@", first))
		putc('\'', to);
	while (shown) {
		fputs(strsep(&shown, "\""), to);
		if (shown)
			fputs("\"\"", to);
	}
	if (quoted)
		putc('"', to);
	free(large);
}

static void load_c_locale(void)
{
	c_locale = newlocale(LC_ALL_MASK, "C", NULL);
}

locale_t npuq_use_c_locale(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load_c_locale);
	return uselocale(c_locale);
}
