// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "fuzz.h"
#include "model/om.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct npuq_bytes file = { data, size };
	struct npuq_dbg *dbg = NULL;

	if (npuq_om_has_magic(file))
		npuq_om_generate(file, &dbg);
	use_dbg(dbg);
	return 0;
}
