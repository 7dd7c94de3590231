// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "config/environment.h"
#include "dumpfile/names.h"

const char *npuq_variable(const char *name)
{
	const char *value = secure_getenv(name);

	return value && *value ? value : NULL;
}

/* The name of the one that is set, or null. */
static const char *collect_variable(void)
{
	static const char *const names[] = { "NPU_COLLECT_PATH", "NPU_COLLECT_PATH_EXE" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (npuq_variable(names[i]))
			return names[i];
	return NULL;
}

bool npuq_environment_has_scene(void)
{
	return npuq_variable("ASCEND_DUMP_SCENE") || collect_variable();
}

int npuq_environment_admit(const struct npuq_config *config)
{
	const char *variable = collect_variable();

	if (variable && npuq_config_dumps_ops(config))
		return refuse("%s is set, which allows exception dumps only; unset it", variable);
	return 0;
}

/* Whether @path, which is absolute, is a folder that we can write in or could create. */
static int check_folder(const char *path)
{
	char existing[PATH_MAX];
	struct stat status;

	if (snprintf(existing, sizeof(existing), "%s", path) >= PATH_MAX)
		return npuq_fail(-ENAMETOOLONG, "%.64s...: %m", path);
	while (stat(existing, &status)) {
		char *slash = strrchr(existing, '/');

		if (errno != ENOENT || !existing[1])
			return npuq_fail_errno("%s: %m", existing);
		slash[slash == existing] = '\0';
	}
	if (!S_ISDIR(status.st_mode))
		return npuq_fail(-ENOTDIR, "%s: %m", existing);
	if (faccessat(AT_FDCWD, existing, W_OK | X_OK, AT_EACCESS))
		return npuq_fail_errno("cannot write in %s: %m", existing);
	return 0;
}

/* A later chdir() must not move the dumps. */
static int make_absolute(struct npuq_config *config, const char *path, const char **out)
{
	char folder[PATH_MAX] = "";
	size_t length;

	if (*path != '/' && !getcwd(folder, sizeof(folder)))
		return npuq_fail_errno("cannot find the working folder: %m");
	while (path[0] == '.' && (path[1] == '/' || !path[1]))
		path += 1 + strspn(path + 1, "/");
	for (length = strlen(path); length > 1 && path[length - 1] == '/';)
		length--;
	*out = npuq_config_text(config, "%s%s%.*s", folder, length && folder[1] ? "/" : "",
				(int)length, path);
	return *out ? 0 : -ENOMEM;
}

static int set_root(struct npuq_config *config)
{
	char stamp[NPUQ_STAMP_SIZE];
	int ret;

	ret = check_folder(config->absolute_path);
	if (ret)
		return npuq_fail_in(ret, config->from_options ? "ge.exec.dumpPath" : "dump_path");
	npuq_format_local_time(stamp, config->started);
	config->public.root = npuq_config_text(config, "%s/%s", config->absolute_path, stamp);
	return config->public.root ? 0 : -ENOMEM;
}

int npuq_config_anchor(struct npuq_config *config, time_t started, struct npuq_config **out)
{
	struct npuq_config *copy = npuq_config_derive(config);
	int ret = 0;

	if (!copy)
		return -ENOMEM;
	copy->started = started;
	copy->own_counters.config = copy;
	copy->counters = &copy->own_counters;
	if (config->public.path)
		ret = make_absolute(copy, config->public.path, &copy->absolute_path);
	if (!ret && npuq_config_dumps_ops(config))
		ret = set_root(copy);
	if (ret)
		npuq_config_put(copy);
	else
		*out = copy;
	return ret;
}

/* Takes @path, which came from @source, unless a folder is already chosen or it is unusable. */
static void offer_folder(struct npuq_config *config, const char *source, const char *path)
{
	const char *absolute;

	if (config->public.exception_path || !path)
		return;
	if (make_absolute(config, path, &absolute) || check_folder(absolute))
		note(config, "%s: not used for exception dumps: %s", source, npuq_last_error());
	else
		config->public.exception_path = absolute;
}

static void offer_variable(struct npuq_config *config, const char *name)
{
	offer_folder(config, name, npuq_variable(name));
}

int npuq_config_set_exception(struct npuq_config *config, const struct npuq_config *chosen)
{
	static const struct npuq_word scenes[] = {
		{ "aic_err_brief_dump", NPUQ_EXCEPTION_BRIEF },
		{ "aic_err_norm_dump", NPUQ_EXCEPTION_NORM },
		{ "aic_err_detail_dump", NPUQ_EXCEPTION_DETAIL },
		{},
	};
	const char *source = "ASCEND_DUMP_SCENE", *collect = collect_variable();
	uint32_t level = NPUQ_EXCEPTION_UNSET;

	config->public.exception_path = NULL;
	if (npuq_config_word(source, npuq_variable(source), scenes, &level))
		note(config, "%s, and is ignored", npuq_last_error());
	if (!level && collect) {
		source = collect;
		level = NPUQ_EXCEPTION_NORM;
		offer_variable(config, collect);
	}
	if (chosen && level && level != chosen->public.exception_level)
		note(config, "%s makes the exception level %s, not %s", source,
		     npuq_exception_level_name(level),
		     npuq_exception_level_name(chosen->public.exception_level));
	config->public.exception_level = level || !chosen ? level : chosen->public.exception_level;
	if (config->public.exception_level && config->public.kind == NPUQ_DUMP_OFF)
		config->public.kind = NPUQ_DUMP_EXCEPTION;
	offer_variable(config, "ASCEND_DUMP_PATH");
	offer_variable(config, "ASCEND_WORK_PATH");
	if (chosen && !chosen->from_options)
		offer_folder(config, "dump_path", chosen->absolute_path);
	if (config->public.exception_path)
		return 0;
	return make_absolute(config, ".", &config->public.exception_path);
}

int npuq_dump_config_preview(const struct npuq_dump_config *config,
			     const struct npuq_dump_config **out)
{
	struct npuq_config *copy;
	int ret;

	ret = npuq_environment_admit(npuq_config_of(config));
	if (!ret)
		ret = npuq_config_anchor(npuq_config_of(config), time(NULL), &copy);
	if (ret)
		return ret;
	ret = npuq_config_set_exception(copy, config->exception_level ? copy : NULL);
	return npuq_config_finish(copy, ret, out);
}
