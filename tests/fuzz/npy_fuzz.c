// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stdlib.h>

#include "fuzz.h"
#include "tensor/npy.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct npuq_bytes file = { data, size };
	struct npuq_npy npy = {};

	if (npuq_is_npy(file) && !npuq_npy_parse(file, &npy)) {
		inputs_accepted++;
		use_tensor(&npy.tensor);
		free(npy.copy);
	}
	return 0;
}
