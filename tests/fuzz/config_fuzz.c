// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct npuq_dump_config *config = NULL;

	npuq_dump_config_parse((const char *)data, size, &config);
	use_config(config);
	return 0;
}
