// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "fuzz.h"
#include "model/json_form.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct npuq_bytes file = { data, size };
	struct npuq_dbg *dbg = NULL;

	if (npuq_dbg_starts_like_json(file))
		npuq_dbg_read_json(file, &dbg);
	use_dbg(dbg);
	return 0;
}
