// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stdlib.h>

#include "common/error.h"
#include "exception/model.h"
#include "model/binding.h"
#include "queue/mbuf.h"

_Static_assert(sizeof(struct npuq_bound_ids) == sizeof(struct npuq_shm_binding), "listed in place");

static uint32_t offset_in(const struct npuq_shm_model *header, struct npuq_text text)
{
	return text.length ? text.data - (const char *)header : 0;
}

/* Fills the table that ends at @end. The names themselves are in the group's copy of @dbg. */
static int list_names(const struct npuq_dbg *dbg, const struct npuq_shm_model *header,
		      struct npuq_shm_op_names *end)
{
	struct npuq_text name = npuq_dbg_model_name(dbg);

	*--end = (struct npuq_shm_op_names){ offset_in(header, name), name.length };
	for (uint32_t i = 0; i < npuq_dbg_op_count(dbg); i++) {
		struct npuq_dbg_op *op;
		int ret = npuq_dbg_op_read(dbg, i, &op);

		if (ret)
			return ret;
		*--end = (struct npuq_shm_op_names){ offset_in(header, op->name), op->name.length,
						     offset_in(header, op->type), op->type.length };
		npuq_dbg_op_free(op);
	}
	return 0;
}

static int copy_into_group(struct npuq_model *model, const struct npuq_dbg *described,
			   const struct npuq_binding *binding)
{
	struct npuq_bytes dbg = npuq_dbg_bytes(described);
	size_t room = binding ? npuq_binding_list(binding, NULL, 0) : 0;
	size_t size = npuq_align(sizeof(struct npuq_shm_model) +
					 room * sizeof(struct npuq_shm_binding) + dbg.size,
				 sizeof(struct npuq_shm_op_names)) +
		      (npuq_dbg_op_count(described) + 1UL) * sizeof(struct npuq_shm_op_names);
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
	ret = npuq_model_info_read((struct npuq_bytes){ (uint8_t *)header, size }, &model->info);
	if (ret)
		return ret;
	return list_names(model->info.dbg, header,
			  (struct npuq_shm_op_names *)((char *)header + size));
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
	ret = copy_into_group(model, dbg, binding);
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
