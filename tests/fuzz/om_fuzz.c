// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "fuzz.h"
#include "model/om.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct npuq_bytes file = { data, size };
	struct npuq_dbg *dbg = NULL;

	if (size >= strlen(OM_MAGIC) && !memcmp(data, OM_MAGIC, strlen(OM_MAGIC)))
		npuq_om_generate(file, &dbg);
	use_dbg(dbg);
	return 0;
}
