// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "backend/backend.h"
#include "common/error.h"

int npuq_backend_choose(const struct npuq_backend **out)
{
	const char *chosen = secure_getenv("NPUQ_BACKEND");

	if (!chosen || !*chosen)
		/* With the module loaded, going without it would split a pipeline in two. */
		chosen = access(NPUQ_DEVICE, F_OK) && access("/sys/module/npuq", F_OK) ?
				 npuq_embedded_backend.name :
				 npuq_kernel_backend.name;
	if (!strcasecmp(chosen, npuq_kernel_backend.name))
		*out = &npuq_kernel_backend;
	else if (!strcasecmp(chosen, npuq_embedded_backend.name))
		*out = &npuq_embedded_backend;
	else
		return npuq_fail(-EINVAL, "NPUQ_BACKEND is '%s', not 'kernel' or 'embedded'",
				 chosen);
	return 0;
}
