// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The ge.exec.* options, as lines that are names and values in turn. */
#include <stdlib.h>
#include <string.h>

#include "fuzz.h"

#define MAX_OPTIONS 16

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size), *rest = text;
	const struct npuq_dump_config *config = NULL;
	struct npuq_option options[MAX_OPTIONS];
	size_t count = 0;

	for (; rest && count < MAX_OPTIONS; count++) {
		options[count].name = strsep(&rest, "\n");
		options[count].value = strsep(&rest, "\n") ?: "";
	}
	npuq_dump_config_from_options(options, count, &config);
	use_config(config);
	free(text);
	return 0;
}
