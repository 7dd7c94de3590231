// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <string.h>

#include <npuq/uapi/record.h>

#include "common/error.h"
#include "model/registered.h"

int npuq_model_info_read(struct npuq_bytes bytes, struct npuq_model_info *info)
{
	const struct npuq_shm_binding *bindings;
	struct npuq_shm_model header;
	size_t left = bytes.size - sizeof(header);
	int ret;

	*info = (struct npuq_model_info){};
	if (bytes.size >= sizeof(header))
		memcpy(&header, bytes.data, sizeof(header));
	if (bytes.size < sizeof(header) || header.dbg_size > left ||
	    header.binding_count > (left - header.dbg_size) / sizeof(*bindings))
		return npuq_fail(-EBADMSG, "the registered model is damaged");
	bindings = (const struct npuq_shm_binding *)(bytes.data + sizeof(header));
	bytes = (struct npuq_bytes){ (const uint8_t *)(bindings + header.binding_count),
				     header.dbg_size };

	ret = npuq_dbg_open_bytes(bytes, &info->dbg);
	if (!ret)
		ret = npuq_binding_create(info->dbg, &info->binding);
	for (uint64_t i = 0; !ret && i < header.binding_count; i++)
		ret = npuq_binding_bind(info->binding, bindings[i].stream, bindings[i].task,
					bindings[i].op_index);
	if (ret)
		npuq_model_info_close(info);
	return ret;
}

void npuq_model_info_close(struct npuq_model_info *info)
{
	npuq_binding_destroy(info->binding);
	npuq_dbg_close(info->dbg);
	*info = (struct npuq_model_info){};
}
