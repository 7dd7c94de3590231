// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* npuq config check */
#include <limits.h>
#include <string.h>

#include "config.h"

struct check {
	const char *file;
	const char *model;
	bool json;
};

static json_t *positions_json(const struct npuq_dump_choice *choice)
{
	json_t *positions = json_array();

	for (int i = 0; i < 64; i++)
		if (choice->dropped_inputs >> i & 1)
			json_array_append_new(positions, json_sprintf("input%d", i));
	for (int i = 0; i < 64; i++)
		if (choice->dropped_outputs >> i & 1)
			json_array_append_new(positions, json_sprintf("output%d", i));
	return positions;
}

/* Null if the debug info cannot be read. */
static json_t *selection_json(const struct npuq_dbg *dbg,
			      const struct npuq_dump_selection *selection)
{
	struct npuq_text model = npuq_dbg_model_name(dbg);
	json_t *selected = json_array(), *watched = json_array();
	json_t *json = json_pack("{so sI so so so}", "name", json_text(model.data, model.length),
				 "tasks", (json_int_t)selection->op_count, "selected", selected,
				 "watched", watched, "unmatched", lines_json(selection->unmatched));

	for (uint32_t i = 0; json && i < selection->op_count; i++) {
		const struct npuq_dump_choice *choice = &selection->ops[i];
		struct npuq_dbg_op *op;
		json_t *item;

		if (!choice->selected && !choice->watched)
			continue;
		if (npuq_dbg_op_read(dbg, i, &op)) {
			json_decref(json);
			return NULL;
		}
		item = json_pack("{so so sI so}", "name", json_text(op->name.data, op->name.length),
				 "type", json_text(op->type.data, op->type.length), "task_id",
				 (json_int_t)op->task_id, "without", positions_json(choice));
		npuq_dbg_op_free(op);
		if (choice->selected)
			json_array_append(selected, item);
		if (choice->watched)
			json_array_append(watched, item);
		json_decref(item);
	}
	return json;
}

static json_t *apply_to_model(const struct npuq_dump_config *config, const char *path)
{
	const struct npuq_dump_selection *selection;
	const char *name = basename(path), *dot = strrchr(name, '.');
	char stem[NAME_MAX + 1];
	struct npuq_dbg *dbg;
	json_t *json = NULL;

	snprintf(stem, sizeof(stem), "%.*s", dot ? (int)(dot - name) : NAME_MAX, name);
	if (npuq_dbg_load(path, &dbg))
		return NULL;
	if (!npuq_dump_select(config, dbg, stem, &selection)) {
		json = selection_json(dbg, selection);
		npuq_dump_selection_free(selection);
	}
	npuq_dbg_close(dbg);
	return json;
}

static const char *string_in(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static void print_ops(const char *label, const json_t *ops)
{
	json_t *op, *position;
	size_t i, j;

	json_array_foreach(ops, i, op) {
		char without[2048] = "";
		size_t length = 0;

		json_array_foreach(json_object_get(op, "without"), j, position)
			length += snprintf(without + length, sizeof(without) - length, "%s %s",
					   j ? "," : ", without", json_string_value(position));
		print_field(label, "%s (%s)%s", string_in(op, "name"), string_in(op, "type"),
			    without);
	}
}

static void print_model(const json_t *model)
{
	const json_t *selected = json_object_get(model, "selected");
	json_t *line;
	size_t i;

	print_field("Model", "%s: %zu of %" JSON_INTEGER_FORMAT " tasks selected",
		    string_in(model, "name"), json_array_size(selected),
		    json_integer_value(json_object_get(model, "tasks")));
	print_ops("Selected", selected);
	print_ops("Watched", json_object_get(model, "watched"));
	json_array_foreach(json_object_get(model, "unmatched"), i, line)
		print_field("Unmatched", "%s", json_string_value(line));
}

static int report(const struct check *check, const struct npuq_dump_config *config)
{
	json_t *model = check->model ? apply_to_model(config, check->model) : NULL, *json;

	if (check->model && !model)
		return fail_library();
	warn_of_notes(config);
	if (check->json) {
		json = config_json(config);
		if (model)
			json_object_set_new(json, "model", model);
		return print_json(json);
	}
	print_config(config);
	if (model)
		print_model(model);
	json_decref(model);
	return EXIT_SUCCESS;
}

int run_config_check(int argc, char **argv)
{
	const struct npuq_dump_config *config, *preview;
	struct check check = {};
	int status;
	const struct command_option known[] = {
		TEXT_OPTION(
			&check.model, "dbg", 0, "MODEL",
			"Also list the operators that it selects in this .dbg or .om, and the names that match nothing"),
		ARGUMENT(&check.file, FILE_IS_MISSING),
		JSON_OPTION(&check.json, "Print JSON"),
		{},
	};

	parse_command_line(
		argc, argv, known, "FILE",
		"Say what an acl.json would do in this folder and environment, or why it is refused. Nothing is created.");
	if (npuq_dump_config_load(check.file, &config))
		return fail_library();
	if (npuq_dump_config_preview(config, &preview)) {
		status = fail("%s: %s", check.file, npuq_last_error());
	} else {
		status = report(&check, preview);
		npuq_dump_config_free(preview);
	}
	npuq_dump_config_free(config);
	return status;
}
