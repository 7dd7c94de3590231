// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <signal.h>
#include <stdlib.h>

#include "collect/incident.h"
#include "collect/record.h"
#include "common/error.h"
#include "config/live.h"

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

static int describe(struct npuq_incident *incident, enum npuq_exception_level level,
		    struct result *result)
{
	size_t length;
	FILE *summary = open_memstream(&result->summary, &length);
	int ret;

	if (!summary)
		return npuq_fail_nomem();
	ret = npuq_incident_summarize(incident, level, summary);
	result->op_name = strdup(incident->dump.op_name);
	result->op_type = strdup(incident->dump.op_type);
	return fclose(summary) || !result->op_name || !result->op_type ? npuq_fail_nomem() : ret;
}

/* CANN's brief dump has bytes and shapes, and neither names nor types. */
static void make_brief(struct npuq_dump *dump, struct npuq_dump_tensor *tensors)
{
	dump->op_name = "";
	for (struct npuq_dump_tensor *each = tensors; each < tensors + dump->tensor_count; each++) {
		each->name = each->original_name = NULL;
		each->tensor = (struct npuq_tensor){
			.dtype = NPUQ_DT_UNDEFINED,
			.shape = each->tensor.shape,
			.original_format = NPUQ_FORMAT_RESERVED,
			.data = each->tensor.data,
			.size = each->tensor.size,
		};
	}
}

/* Fills in what @opts leave open. The folder lasts as long as @settings, which the caller puts. */
static int settle(struct npuq_group *group, const struct npuq_record *record,
		  struct npuq_collect_opts *opts, struct npuq_config **settings)
{
	enum npuq_exception_level level;
	bool live;
	int ret;

	if (opts->level > NPUQ_EXCEPTION_DETAIL)
		return npuq_fail(-EINVAL, "%u is not an exception level", opts->level);
	ret = npuq_group_settings(group, record->session, settings, &live);
	if (ret)
		return ret;
	level = (*settings)->public.exception_level;
	/* Between the collector's wish and that of the record's process, no evidence is given up. */
	if (!live && record->exception_level <= NPUQ_EXCEPTION_DETAIL)
		level = npuq_max(level, record->exception_level);
	opts->level = opts->level ?: level;
	if (!opts->folder || !*opts->folder)
		opts->folder = (*settings)->public.exception_path;
	return 0;
}

/* Past the file size limit a write raises SIGXFSZ, which would end a process that has more to do. */
static int write_without_signal(const char *folder, enum npuq_dump_naming naming,
				const struct npuq_dump *dump, char **path)
{
	sigset_t too_large, callers;
	int ret;

	sigemptyset(&too_large);
	sigaddset(&too_large, SIGXFSZ);
	pthread_sigmask(SIG_BLOCK, &too_large, &callers);
	ret = npuq_dump_write(folder, naming, dump, NPUQ_FILE_SYNC, path);
	if (ret == -EFBIG)
		sigtimedwait(&too_large, NULL, &(struct timespec){});
	pthread_sigmask(SIG_SETMASK, &callers, NULL);
	return ret;
}

static int write_dump(struct npuq_incident *incident, const struct npuq_collect_opts *opts,
		      struct result *result)
{
	enum npuq_dump_naming naming =
		*incident->dump.op_type ? NPUQ_DUMP_NAME_EXCEPTION : NPUQ_DUMP_NAME_CUSTOM;
	char *folder;
	int ret;

	if (asprintf(&folder, "%s/extra-info/data-dump/%u", opts->folder,
		     incident->record->device) < 0)
		return npuq_fail_nomem();
	incident->dump.dfx_message = result->summary;
	if (opts->level == NPUQ_EXCEPTION_BRIEF) {
		naming = NPUQ_DUMP_NAME_BRIEF;
		make_brief(&incident->dump, incident->tensors);
	}
	ret = write_without_signal(folder, naming, &incident->dump, &result->path);
	free(folder);
	return ret;
}

int npuq_record_write(struct npuq_group *group, const struct npuq_record *record,
		      const struct npuq_collect_opts *opts, struct npuq_collected **out)
{
	struct npuq_collect_opts ours = {};
	struct npuq_config *settings = NULL;
	struct npuq_incident incident;
	struct result *result;
	int ret = npuq_group_check(group);

	if (!ret)
		ret = npuq_copy_opts(&ours, offsetof(typeof(ours), reserved), opts);
	if (ret)
		return ret;
	result = calloc(1, sizeof(*result));
	if (!result)
		return npuq_fail_nomem();
	result->record = *record;
	npuq_record_bound(&result->record);
	ret = npuq_incident_open(&incident, group, &result->record);
	if (!ret)
		ret = settle(group, &result->record, &ours, &settings);
	if (!ret)
		ret = describe(&incident, ours.level, result);
	if (!ret)
		ret = write_dump(&incident, &ours, result);
	npuq_config_put(settings);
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
		npuq_record_defer(group, record);
		return ret;
	}
	ret = npuq_record_acknowledge(group, record);
	if (ret || !out)
		npuq_collected_free(collected);
	else
		*out = collected;
	return ret;
}
