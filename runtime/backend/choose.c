// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Which back end a group is on. Stages on different ones would wait for each other for ever. */
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "backend/backend.h"
#include "common/error.h"

struct choice {
	const struct npuq_backend *backend, *other;
	/* By $NPUQ_BACKEND. */
	bool forced;
};

static int choose(struct choice *choice)
{
	const char *chosen = secure_getenv("NPUQ_BACKEND");
	bool forced = chosen && *chosen, kernel;

	if (!forced)
		/* With the module loaded, going without it would split a pipeline in two. */
		kernel = !access(NPUQ_DEVICE, F_OK) || !access("/sys/module/npuq", F_OK);
	else if (!strcasecmp(chosen, npuq_kernel_backend.name))
		kernel = true;
	else if (!strcasecmp(chosen, npuq_embedded_backend.name))
		kernel = false;
	else
		return npuq_fail(-EINVAL, "NPUQ_BACKEND is '%s', not 'kernel' or 'embedded'",
				 chosen);
	if (kernel)
		*choice = (struct choice){ &npuq_kernel_backend, &npuq_embedded_backend, forced };
	else
		*choice = (struct choice){ &npuq_embedded_backend, &npuq_kernel_backend, forced };
	return 0;
}

static int fail_on_both(const char *name)
{
	return npuq_fail(
		-ENOTUNIQ,
		"there is a group '%s' on both back ends, so its stages may not see each other; remove one, as with 'NPUQ_BACKEND=embedded npuq group remove %s'",
		name, name);
}

/* The same, but a group that exists keeps its back end. Returns whether the other has one too. */
static int choose_for(const char *name, struct choice *choice)
{
	int ret = choose(choice);

	if (ret || !choice->other->has(name))
		return ret;
	if (choice->backend->has(name))
		return choice->forced ? true : fail_on_both(name);
	if (choice->forced)
		return npuq_fail(-ENOTUNIQ,
				 "group '%s' is on the %s back end, but NPUQ_BACKEND is '%s'", name,
				 choice->other->name, choice->backend->name);
	*choice = (struct choice){ choice->other, choice->backend };
	if (choice->backend == &npuq_embedded_backend)
		npuq_log(NPUQ_LOG_WARNING,
			 "group '%s' was created without npuq.ko, so no driver can reach it", name);
	return false;
}

int npuq_backend_join(struct npuq_membership *self, struct npuq_ioc_group_open *request,
		      const struct npuq_shm_geometry *geometry)
{
	struct choice choice;
	int on_both = choose_for(request->name, &choice), ret;

	if (on_both < 0)
		return on_both;
	if (on_both)
		npuq_log(NPUQ_LOG_WARNING, "there is another group '%s' on the %s back end",
			 request->name, choice.other->name);
	self->backend = choice.backend;
	ret = choice.backend->join(self, request, geometry);
	/* Of two stages that create it at once, one on each, at least one sees the other's now. */
	if (ret || on_both || !choice.other->has(request->name))
		return ret;
	choice.backend->leave(self);
	return fail_on_both(request->name);
}

int npuq_backend_remove(const char *name)
{
	struct choice choice;
	int ret = choose_for(name, &choice);

	return ret < 0 ? ret : choice.backend->remove(name);
}

int npuq_backend_list(struct npuq_group_entry **list)
{
	struct choice choice;
	int ret = choose(&choice);

	if (!ret)
		ret = choice.backend->list(list);
	if (!ret && !choice.forced && choice.other == &npuq_embedded_backend)
		ret = choice.other->list(list);
	return ret;
}
