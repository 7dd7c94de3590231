// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "forms.h"

json_t *collected_json(const struct npuq_collected *collected)
{
	const struct npuq_record *record = collected->record;

	return json_pack("{so ss sI sI so so sI sI sI sI so ss}", "path",
			 json_c_string(collected->path), "cause", npuq_cause_name(record->cause),
			 "pid", (json_int_t)record->pid, "member", (json_int_t)record->member,
			 "op_name", json_c_string(collected->op_name), "op_type",
			 json_c_string(collected->op_type), "device", (json_int_t)record->device,
			 "stream", (json_int_t)record->op.stream, "task",
			 (json_int_t)record->op.task, "error_code", (json_int_t)record->error_code,
			 "transaction_id", json_count(record->op.transaction_id), "summary",
			 collected->summary);
}
