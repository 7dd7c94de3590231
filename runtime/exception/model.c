// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stdlib.h>

#include "common/error.h"
#include "exception/model.h"
#include "model/binding.h"
#include "queue/mbuf.h"

_Static_assert(sizeof(struct npuq_bound_ids) == sizeof(struct npuq_shm_binding), "listed in place");

static int copy_into_group(struct npuq_model *model, struct npuq_bytes dbg,
			   const struct npuq_binding *binding)
{
	size_t room = binding ? npuq_binding_list(binding, NULL, 0) : 0;
	size_t size =
		sizeof(struct npuq_shm_model) + room * sizeof(struct npuq_shm_binding) + dbg.size;
	struct npuq_shm *shm = npuq_shm_of(model->group);
	struct npuq_bound_ids *bindings;
	struct npuq_shm_model *header;
	int ret;

	ret = npuq_patiently(shm, npuq_shm_alloc_in(shm, NPUQ_HEAP_SYSTEM, NPUQ_PRIVATE, size,
						    &model->mbuf));
	if (ret)
		return npuq_group_fail(model->group, ret == -EMSGSIZE ? -ENOBUFS : ret,
				       "register the model");
	header = npuq_data_of(shm, model->mbuf);
	bindings = (struct npuq_bound_ids *)(header + 1);
	header->dbg_size = dbg.size;
	header->binding_count =
		room ? npuq_min(npuq_binding_list(binding, bindings, room), room) : 0;
	memcpy(bindings + header->binding_count, dbg.data, dbg.size);
	return npuq_model_info_read((struct npuq_bytes){ (uint8_t *)header, size }, &model->info);
}

int npuq_model_register(struct npuq_group *group, const struct npuq_dbg *dbg,
			const struct npuq_binding *binding, struct npuq_model **out)
{
	struct npuq_model *model;
	int ret = npuq_group_check(group);

	if (ret)
		return ret;
	model = calloc(1, sizeof(*model));
	if (!model)
		return npuq_fail_nomem();
	npuq_group_get(group);
	model->group = group;
	model->references = 1;
	ret = copy_into_group(model, npuq_dbg_bytes(dbg), binding);
	if (ret)
		npuq_model_close(model);
	else
		*out = model;
	return ret;
}

void npuq_model_close(struct npuq_model *model)
{
	if (!model || --model->references)
		return;
	npuq_model_info_close(&model->info);
	if (model->mbuf && model->group->open)
		npuq_shm_free(npuq_shm_of(model->group), NULL, model->mbuf);
	npuq_group_put(model->group);
	free(model->labels);
	free(model);
}
