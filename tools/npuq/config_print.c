// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Saying what dump settings do. */
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>

#include "config.h"

#define KIND_SIZE 32

static const char *const column_names[] = {
	"Max", "Min", "Avg", "Nan", "Negative Inf", "Positive Inf", "L2norm", NULL,
};

static const char *kind_name(char name[KIND_SIZE], const struct npuq_dump_config *config)
{
	static const char *const kinds[] = {
		[NPUQ_DUMP_OFF] = "off",
		[NPUQ_DUMP_DATA] = "data",
		[NPUQ_DUMP_OVERFLOW] = "overflow",
		[NPUQ_DUMP_WATCHER] = "watcher",
	};

	if (config->kind != NPUQ_DUMP_EXCEPTION)
		return kinds[config->kind];
	snprintf(name, KIND_SIZE, "exception-%s",
		 npuq_exception_level_name(config->exception_level));
	return name;
}

static const char *mode_name(const struct npuq_dump_config *config)
{
	if (config->inputs && config->outputs)
		return "all";
	return config->inputs ? "input" : "output";
}

/* The root's last part is the time, which is not known until the settings are applied. */
static int folder_length(const struct npuq_dump_config *config)
{
	return (int)(strrchr(config->root, '/') - config->root);
}

json_t *lines_json(const char *const *lines)
{
	json_t *array = json_array();

	for (; *lines; lines++)
		json_array_append_new(array, json_c_string(*lines));
	return array;
}

static json_t *operators_json(const struct npuq_dump_config *config)
{
	json_t *columns = json_array();

	for (size_t i = 0; column_names[i]; i++)
		if (config->statistics >> i & 1)
			json_array_append_new(columns, json_string(column_names[i]));
	return json_pack("{so ss ss so sb sb sI sI ss}", "path",
			 json_text(config->root, folder_length(config)), "mode", mode_name(config),
			 "steps", config->steps, "statistics", columns, "models", config->models,
			 "single_ops", config->single_ops, "memory", (json_int_t)config->memory,
			 "budget", (json_int_t)config->budget, "when_behind",
			 config->drop ? "drop" : "wait");
}

json_t *config_json(const struct npuq_dump_config *config)
{
	char kind[KIND_SIZE];
	json_t *json = json_pack("{ss}", "kind", kind_name(kind, config));

	if (config->root)
		json_object_update_new(json, operators_json(config));
	if (config->exception_level)
		json_object_update_new(json,
				       json_pack("{ss so}", "exception_level",
						 npuq_exception_level_name(config->exception_level),
						 "exception_path",
						 config->exception_path ?
							 json_c_string(config->exception_path) :
							 json_null()));
	json_object_set_new(json, "notes", lines_json(config->notes));
	json_object_set_new(json, "vendor_only", lines_json(config->vendor_only));
	return json;
}

void print_field(const char *label, const char *format, ...)
{
	char raw[PATH_MAX + 256], shown[4 * sizeof(raw)];
	va_list args;

	va_start(args, format);
	vsnprintf(raw, sizeof(raw), format, args);
	va_end(args);
	printf("%-12s %s\n", label, npuq_printable(shown, sizeof(shown), raw, strlen(raw)));
}

static const char *describe_operators(const struct npuq_dump_config *config)
{
	if (!config->models)
		return "none, at the kernel level";
	if (config->kind == NPUQ_DUMP_OVERFLOW)
		return "each whose output holds NaN or infinity, or that a driver flags";
	if (config->kind == NPUQ_DUMP_WATCHER)
		return "the watcher nodes, after each layer and after themselves";
	if (config->every_op)
		return config->single_ops ? "all, of every model, and single operators" :
					    "all, of every model";
	return config->single_ops ? "those in dump_list, and single operators" :
				    "those in dump_list";
}

static void print_operators(const struct npuq_dump_config *config)
{
	char content[128] = "tensors";
	size_t length = 0;

	for (size_t i = 0; column_names[i]; i++)
		if (config->statistics >> i & 1)
			length += snprintf(content + length, sizeof(content) - length, "%s%s",
					   length ? ", " : "statistics: ", column_names[i]);
	print_field("Operators", "%s", describe_operators(config));
	print_field("Steps", "%s", *config->steps ? config->steps : "all");
	print_field("Mode", "%s", mode_name(config));
	print_field("Content", "%s", content);
	print_field("Folder", "%.*s/TIME/DEVICE/MODEL/MODEL_ID/STEP", folder_length(config),
		    config->root);
	print_field("Writer", "%s once %" PRIu64 " KiB are unwritten",
		    config->drop ? "drops dumps" : "makes operators wait", config->memory >> 10);
	if (config->budget)
		print_field("Budget", "%" PRIu64 " bytes of tensors for each process",
			    config->budget);
}

void warn_of_notes(const struct npuq_dump_config *config)
{
	for (const char *const *line = config->notes; *line; line++)
		fail("warning: %s", *line);
}

void print_config(const struct npuq_dump_config *config)
{
	char kind[KIND_SIZE];

	print_field("Kind", "%s", kind_name(kind, config));
	if (config->root)
		print_operators(config);
	if (config->exception_level)
		print_field("Exceptions", "%s, in %s/extra-info/data-dump/DEVICE",
			    npuq_exception_level_name(config->exception_level),
			    config->exception_path ?: "EACH_PROCESS'S_FOLDER");
	for (const char *const *line = config->vendor_only; *line; line++)
		print_field("CANN only", "%s", *line);
}
