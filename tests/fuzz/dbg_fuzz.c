// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct npuq_dbg *dbg = NULL;

	npuq_dbg_open_bytes((struct npuq_bytes){ data, size }, &dbg);
	use_dbg(dbg);
	return 0;
}
