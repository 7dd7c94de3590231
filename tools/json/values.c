// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <inttypes.h>
#include <string.h>

#include "forms.h"

json_t *json_text(const char *text, size_t length)
{
	json_t *string = json_stringn(text, length);
	char *shown;

	if (string)
		return string;
	shown = malloc(4 * length + 1);
	if (shown)
		string = json_string(npuq_printable(shown, 4 * length + 1, text, length));
	free(shown);
	return string;
}

json_t *json_c_string(const char *text)
{
	return json_text(text, strlen(text));
}

json_t *json_count(uint64_t number)
{
	return number > INT64_MAX ? json_sprintf("%" PRIu64, number) :
				    json_integer((json_int_t)number);
}
