// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "config/config_helpers.h"

const char *start_without_settings(void)
{
	static const char *const variables[] = {
		"ASCEND_DUMP_SCENE",	   "ASCEND_DUMP_PATH",	   "ASCEND_WORK_PATH",
		"NPU_COLLECT_PATH",	   "NPU_COLLECT_PATH_EXE", "NPUQ_DUMP_CONFIG",
		"MS_DIAGNOSTIC_DATA_PATH",
	};
	char folder[PATH_MAX];

	for (size_t i = 0; i < sizeof(variables) / sizeof(*variables); i++)
		unsetenv(variables[i]);
	if (chdir(scratch_folder()) || !getcwd(folder, sizeof(folder)))
		abort();
	return textf("%s", folder);
}

const char *double_quoted(const char *json)
{
	char *text = (char *)textf("%s", json);

	for (char *quote = text; (quote = strchr(quote, '\''));)
		*quote = '"';
	return text;
}

const char *acl_json(const char *settings)
{
	return double_quoted(textf("{'dump': {%s}}", settings));
}

const char *save_acl_json(const char *settings)
{
	const char *text = acl_json(settings);

	if (npuq_file_save("acl.json", NPUQ_FILE_REPLACE, text, strlen(text)))
		abort();
	return "acl.json";
}

int parse_settings(const char *settings, const struct npuq_dump_config **out)
{
	const char *text = acl_json(settings);

	return npuq_dump_config_parse(text, strlen(text), out);
}

const char *joined(const char *const *lines)
{
	const char *all = "";

	for (; *lines; lines++)
		all = textf("%s%s\n", all, *lines);
	return all;
}
