// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stdlib.h>

#include "common/error.h"
#include "dump/incident.h"
#include "exception/record.h"

struct result {
	struct npuq_collected collected;
	struct npuq_record record;
	char *path;
	char *op_name;
	char *op_type;
	char *summary;
};

void npuq_collected_free(struct npuq_collected *collected)
{
	struct result *result = (struct result *)collected;

	if (!result)
		return;
	free(result->path);
	free(result->op_name);
	free(result->op_type);
	free(result->summary);
	free(result);
}

static int describe(const struct npuq_incident *incident, struct result *result)
{
	size_t length;
	FILE *summary = open_memstream(&result->summary, &length);

	if (!summary)
		return npuq_fail_nomem();
	npuq_incident_summarize(incident, summary);
	result->op_name = strdup(incident->dump.op_name);
	result->op_type = strdup(incident->dump.op_type);
	return fclose(summary) || !result->op_name || !result->op_type ? npuq_fail_nomem() : 0;
}

static int write_dump(struct npuq_incident *incident, const struct npuq_collect_opts *opts,
		      struct result *result)
{
	enum npuq_dump_naming naming =
		*incident->dump.op_type ? NPUQ_DUMP_NAME_EXCEPTION : NPUQ_DUMP_NAME_CUSTOM;
	char *folder;
	int ret;

	if (asprintf(&folder, "%s/extra-info/data-dump/%u",
		     opts->folder && *opts->folder ? opts->folder : ".",
		     incident->record->device) < 0)
		return npuq_fail_nomem();
	incident->dump.dfx_message = result->summary;
	ret = npuq_dump_write(folder, naming, &incident->dump, NPUQ_FILE_SYNC, &result->path);
	free(folder);
	return ret;
}

int npuq_record_write(struct npuq_group *group, const struct npuq_record *record,
		      const struct npuq_collect_opts *opts, struct npuq_collected **out)
{
	struct npuq_collect_opts ours;
	struct npuq_incident incident;
	struct result *result;
	int ret = npuq_group_check(group) ?: npuq_copy_opts(&ours, sizeof(ours), opts);

	if (ret)
		return ret;
	result = calloc(1, sizeof(*result));
	if (!result)
		return npuq_fail_nomem();
	result->record = *record;
	npuq_record_bound(&result->record);
	ret = npuq_incident_open(&incident, group, &result->record) ?:
		      describe(&incident, result)		    ?:
		      write_dump(&incident, &ours, result);
	npuq_incident_close(&incident);
	result->collected = (struct npuq_collected){ &result->record, result->path, result->op_name,
						     result->op_type, result->summary };
	if (ret || !out)
		npuq_collected_free(&result->collected);
	else
		*out = &result->collected;
	return ret;
}

int npuq_collect(struct npuq_group *group, const struct npuq_collect_opts *opts, int64_t timeout_ns,
		 struct npuq_collected **out)
{
	struct npuq_collected *collected;
	struct npuq_record *record;
	int ret = npuq_record_next(group, timeout_ns, &record);

	if (ret)
		return ret;
	ret = npuq_record_write(group, record, opts, &collected);
	if (ret) {
		npuq_record_release(group, record);
		return ret;
	}
	ret = npuq_record_acknowledge(group, record);
	if (ret || !out)
		npuq_collected_free(collected);
	else
		*out = collected;
	return ret;
}
