// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Taking a dump's name apart. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "dumpfile/names.h"

#define DIGITS "0123456789"
#define MICROSECOND_DIGITS 16
#define LOCAL_TIME_DIGITS 17
/* The most that come before the time: kernel, stream, task, core type and core. */
#define MAX_FIELDS 5

bool npuq_ends_with(const char *text, const char *suffix)
{
	size_t length = strlen(text), needed = strlen(suffix);

	return length >= needed && !strcasecmp(text + length - needed, suffix);
}

static bool is_number(const char *text)
{
	return *text && !text[strspn(text, DIGITS)];
}

/* After the index an export has a shape or nothing. MindSpore has a layout, and perhaps a type. */
static void read_layout(char *rest, struct npuq_name_fields *fields)
{
	if (*rest++ != '.' || !isalpha((unsigned char)*rest))
		return;
	fields->own_time = true;
	if (npuq_format_parse(strsep(&rest, "."), &fields->format))
		fields->format = NPUQ_FORMAT_ND;
}

/* Cuts off ".<role>.<index>", and what follows it. */
static bool cut_tensor(char *name, struct npuq_name_fields *fields)
{
	for (char *dot = name + strlen(name); (dot = memrchr(name, '.', dot - name));) {
		for (enum npuq_role role = NPUQ_INPUT; role <= NPUQ_OUTPUT; role++) {
			const char *word = npuq_role_name(role);
			size_t length = strlen(word);
			char *rest;

			if (strncasecmp(dot + 1, word, length) || dot[1 + length] != '.' ||
			    !isdigit((unsigned char)dot[1 + length + 1]))
				continue;
			fields->role = role;
			fields->index = strtoul(dot + 1 + length + 1, &rest, 10);
			read_layout(rest, fields);
			*dot = '\0';
			return true;
		}
	}
	return false;
}

static void cut_time(char *name, struct npuq_name_fields *fields)
{
	for (char *dot = name + strlen(name); (dot = memrchr(name, '.', dot - name));) {
		size_t digits = strspn(dot + 1, DIGITS);

		if (digits != MICROSECOND_DIGITS && digits != LOCAL_TIME_DIGITS)
			continue;
		fields->time = strtoull(dot + 1, NULL, 10);
		fields->exception = digits == LOCAL_TIME_DIGITS;
		fields->slice = dot + 1 + digits;
		*dot = '\0';
		return;
	}
}

static void cut_operator(char *name, struct npuq_name_fields *fields)
{
	char *parts[MAX_FIELDS] = {};
	size_t count = 0;

	while (name && count < MAX_FIELDS)
		parts[count++] = strsep(&name, ".");
	if (count < 3)
		return;
	fields->has_ids = true;
	fields->task_id = strtoul(parts[2], NULL, 10);
	if (count == MAX_FIELDS || !strcmp(parts[0], "exception_info")) {
		fields->stream_id = strtoul(parts[1], NULL, 10);
		fields->exception = true;
		return;
	}
	fields->op_type = parts[0];
	fields->op_name = parts[1];
	if (count > 3)
		fields->stream_id = strtoul(parts[3], NULL, 10);
}

/* Cuts off ".<number>". */
static bool cut_number(char *name, uint32_t *out)
{
	char *dot = strrchr(name, '.');

	if (!dot || !is_number(dot + 1))
		return false;
	*out = strtoul(dot + 1, NULL, 10);
	*dot = '\0';
	return true;
}

/* MindSpore leaves the dots in an operator's name, as in Parameter.fc1.weight. */
static void cut_mindspore_operator(char *name, struct npuq_name_fields *fields)
{
	char *dot;

	fields->has_ids =
		cut_number(name, &fields->stream_id) && cut_number(name, &fields->task_id);
	dot = strchr(name, '.');
	if (fields->has_ids && dot) {
		*dot = '\0';
		fields->op_type = name;
		name = dot + 1;
	}
	npuq_dump_sanitise(name);
	fields->op_name = name;
}

static void start_fields(const char *name, struct npuq_name_fields *fields)
{
	*fields = (struct npuq_name_fields){
		.op_type = "",
		.op_name = name,
		.slice = "",
		.role = NPUQ_OUTPUT,
		.format = NPUQ_FORMAT_ND,
	};
}

static void parse_array_name(char *name, bool may_end_in_index, struct npuq_name_fields *fields)
{
	bool names_tensor;

	start_fields(name, fields);
	fields->npy = true;
	names_tensor = cut_tensor(name, fields);
	cut_time(name, fields);
	fields->own_time &= fields->time != 0;
	if (fields->own_time) {
		cut_mindspore_operator(name, fields);
	} else if (fields->time && names_tensor) {
		cut_operator(name, fields);
	} else {
		/* Frameworks save a reference as <op name>.<output>.<time>.npy. */
		if (!names_tensor && (may_end_in_index || fields->time))
			cut_number(name, &fields->index);
		npuq_dump_sanitise(name);
	}
}

void npuq_dump_parse_array_name(char *name, struct npuq_name_fields *fields)
{
	parse_array_name(name, false, fields);
}

static bool cut_suffix(char *name, const char *suffix)
{
	if (!npuq_ends_with(name, suffix))
		return false;
	name[strlen(name) - strlen(suffix)] = '\0';
	return true;
}

void npuq_dump_parse_name(char *name, struct npuq_name_fields *fields)
{
	if (cut_suffix(name, NPUQ_NPY_SUFFIX)) {
		parse_array_name(name, true, fields);
		return;
	}
	start_fields(name, fields);
	fields->csv = cut_suffix(name, NPUQ_CSV_SUFFIX);
	cut_time(name, fields);
	if (fields->time)
		cut_operator(name, fields);
	else
		npuq_dump_sanitise(name);
}
