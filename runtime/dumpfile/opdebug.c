// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The payload of an Opdebug dump, which says where an overflow happened. */
#include <inttypes.h>
#include <string.h>

#include <jansson.h>
#include <npuq/dump.h>

#include "common/error.h"

#define MAGIC 0x5a5a5a5a
/* In version 1 an AI core's status is this many values. */
#define WIDE_STATUS 4

struct payload_header {
	uint32_t magic, version, valid, unit, reserved, length;
};

struct field {
	const char *name;
	size_t offset;
	bool hexadecimal;
};

#define FIELD(name, ...)                                                 \
	{                                                                \
#name, offsetof(struct npuq_overflow, name), __VA_ARGS__ \
	}
#define TASK_FIELDS FIELD(model_id), FIELD(stream_id), FIELD(task_id), FIELD(task_type)
#define CODE_FIELDS FIELD(pc_start, true), FIELD(para_base, true)

/* Each list ends with the status, and then an empty field. */
static const struct field core_fields[] = {
	TASK_FIELDS,	FIELD(context_id), FIELD(thread_id), CODE_FIELDS,
	FIELD(core_id), FIELD(block_id),   FIELD(status),    {},
};
static const struct field cpu_fields[] = {
	TASK_FIELDS, FIELD(context_id), FIELD(cpu_id), FIELD(thread_id), FIELD(status), {},
};
static const struct field dma_fields[] = {
	TASK_FIELDS,	       FIELD(context_id), FIELD(thread_id), FIELD(src_addr, true),
	FIELD(dst_addr, true), FIELD(channel_id), FIELD(status),    {},
};

static const struct {
	const char *name;
	const struct field *fields;
} units[] = {
	[NPUQ_OVERFLOW_AIC] = { "AIC", core_fields },
	[NPUQ_OVERFLOW_AIV] = { "AIV", core_fields },
	[NPUQ_OVERFLOW_AICPU] = { "AICPU", cpu_fields },
	[NPUQ_OVERFLOW_SDMA] = { "SDMA", dma_fields },
};

int npuq_overflow_encode(const struct npuq_overflow *overflow, uint8_t payload[NPUQ_OVERFLOW_SIZE])
{
	struct payload_header header = { .magic = MAGIC, .valid = 1, .unit = overflow->unit };

	if (header.unit >= ARRAY_SIZE(units))
		return npuq_fail(-EINVAL, "%u is not a unit that can overflow", header.unit);
	memset(payload, 0, NPUQ_OVERFLOW_SIZE);
	for (const struct field *field = units[header.unit].fields; field->name; field++) {
		memcpy(payload + sizeof(header) + header.length,
		       (const uint8_t *)overflow + field->offset, sizeof(uint64_t));
		header.length += sizeof(uint64_t);
	}
	memcpy(payload, &header, sizeof(header));
	return 0;
}

/* A value too large for a JSON integer here is given in hexadecimal too. */
static json_t *decode_value(const uint8_t *at, bool hexadecimal)
{
	uint64_t value;

	memcpy(&value, at, sizeof(value));
	if (hexadecimal || value > INT64_MAX)
		return json_sprintf("0x%" PRIx64, value);
	return json_integer((json_int_t)value);
}

/* Adds to @object, which it takes over. Both may be null, for want of memory. */
static json_t *decode_fields(json_t *object, const struct field *field, const uint8_t *at)
{
	for (; field->name; field++, at += sizeof(uint64_t)) {
		if (json_object_set_new(object, field->name,
					decode_value(at, field->hexadecimal))) {
			json_decref(object);
			return NULL;
		}
	}
	return object;
}

static json_t *decode_old(const uint8_t *payload)
{
	static const struct field info[] = { TASK_FIELDS, CODE_FIELDS, {} };
	static const struct field status[] = { FIELD(status), {} };
	static const struct field core_status[] = {
		{ "kernel_code", .hexadecimal = true },
		{ "block_idx" },
		FIELD(status),
		{},
	};

#define UNIT(info_at, fields, fields_at)                                               \
	decode_fields(decode_fields(json_object(), info, payload + (info_at)), fields, \
		      payload + (fields_at))
	return json_pack("{so so so}", "DHA Atomic Add", UNIT(0, status, 512), "L2 Atomic Add",
			 UNIT(128, status, 768), "AI Core", UNIT(256, core_status, 1024));
#undef UNIT
}

static int decode_new(const uint8_t *payload, size_t size, json_t **out)
{
	struct payload_header header;
	const struct field *fields;
	size_t status_at = sizeof(header), values;
	json_t *data;

	memcpy(&header, payload, sizeof(header));
	if (header.unit >= ARRAY_SIZE(units) || header.version > 1)
		return npuq_fail(-EBADMSG, "an overflow report of unknown unit %u or version %u",
				 header.unit, header.version);
	fields = units[header.unit].fields;
	for (size_t i = 1; fields[i].name; i++)
		status_at += sizeof(uint64_t);
	values = header.version && fields == core_fields ? WIDE_STATUS : 1;
	if (size < status_at + values * sizeof(uint64_t))
		return npuq_fail(-EBADMSG, "the overflow report is cut short at %zu bytes", size);
	data = decode_fields(json_object(), fields, payload + sizeof(header));
	if (values > 1) {
		json_t *status = json_array();

		for (size_t i = 0; i < values; i++)
			json_array_append_new(status, decode_value(payload + status_at +
									   i * sizeof(uint64_t),
								   false));
		json_object_set_new(data, "status", status);
	}
	*out = json_pack("{so sI s{sI ss sI sI so}}", "magic", json_sprintf("0x%x", MAGIC),
			 "version", (json_int_t)header.version, "acc_list", "valid",
			 (json_int_t)header.valid, "acc_type", units[header.unit].name, "rsv",
			 (json_int_t)header.reserved, "data_len", (json_int_t)header.length, "data",
			 data);
	return 0;
}

int npuq_overflow_decode(const void *payload, size_t size, char **json)
{
	const uint32_t magic = MAGIC;
	json_t *report = NULL;
	char *text;
	int ret = 0;

	if (size >= sizeof(struct payload_header) && !memcmp(payload, &magic, sizeof(magic)))
		ret = decode_new(payload, size, &report);
	else if (size == NPUQ_OVERFLOW_SIZE)
		report = decode_old(payload);
	else
		ret = npuq_fail(-EBADMSG, "these %zu bytes are not an overflow report", size);
	if (ret)
		return ret;
	text = json_dumps(report, JSON_INDENT(4));
	json_decref(report);
	if (!text)
		return npuq_fail_nomem();
	*json = text;
	return 0;
}
