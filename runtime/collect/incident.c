// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stdlib.h>

#include "collect/incident.h"
#include "common/error.h"
#include "common/text.h"
#include "dumpfile/reader.h"

#define INPUT_TYPE_TENSOR 2
/* So that the header stays within what readers take. Further messages are dumped as their bytes. */
#define MOST_NAMED_TENSORS 8192

struct npuq_dbg_op *npuq_incident_read_op(const struct npuq_incident *incident,
					  const struct npuq_record_op *op)
{
	uint32_t index = op->op_index;
	struct npuq_dbg_op *described;

	if (!incident->model.dbg)
		return NULL;
	if (index == NPUQ_OP_BY_ID)
		index = npuq_binding_lookup(incident->model.binding, op->stream, op->task);
	return npuq_dbg_op_read(incident->model.dbg, index, &described) ? NULL : described;
}

static void find_op(struct npuq_incident *incident)
{
	const struct npuq_record *record = incident->record;
	struct npuq_record_op op = record->op;

	/* Inside a whole model, only a driver says which task it was. */
	if (op.op_index == NPUQ_OP_WHOLE_MODEL && record->cause == NPUQ_CAUSE_DRIVER)
		op.op_index = NPUQ_OP_BY_ID;
	if (*record->op_name &&
	    (!incident->model.dbg ||
	     !npuq_dbg_find_name(incident->model.dbg, record->op_name, &op.op_index, 1)))
		return;
	incident->op = npuq_incident_read_op(incident, &op);
}

/* Whether the dump is a whole model's. It is not once a trigger names an operator inside. */
static bool is_about_model(const struct npuq_record *record)
{
	return record->op.op_index == NPUQ_OP_WHOLE_MODEL && !*record->op_name;
}

/* Whether the dump's own tensors are the operator's, and not its model's. */
static bool has_op_tensors(const struct npuq_incident *incident)
{
	return incident->op &&
	       (!is_about_model(incident->record) || !incident->record->tensor_count);
}

static int set_names(struct npuq_incident *incident)
{
	const struct npuq_record *record = incident->record;
	struct npuq_text name = { record->op_name, strlen(record->op_name) };
	struct npuq_text type = { record->op_type, strlen(record->op_type) };

	if (has_op_tensors(incident)) {
		name = incident->op->name;
		type = type.length ? type : incident->op->type;
	} else if (is_about_model(record)) {
		name = incident->model.dbg ? npuq_dbg_model_name(incident->model.dbg) : name;
		type = NPUQ_TEXT("Model");
	}
	if (!name.length) {
		name = NPUQ_TEXT("unknown");
		type = type.length ? type : NPUQ_TEXT("Unknown");
	}
	incident->dump.op_name = npuq_arena_text(&incident->arena, name.data, name.length);
	incident->dump.op_type =
		npuq_arena_text(&incident->arena, type.length ? type.data : "", type.length);
	return incident->dump.op_name && incident->dump.op_type ? 0 : npuq_fail_nomem();
}

static struct npuq_shape shape_of(const struct npuq_record_desc *desc)
{
	return (struct npuq_shape){ (const int64_t *)desc->dims, desc->rank };
}

static void take_recorded(struct npuq_group *group, const struct npuq_record_tensor *from,
			  struct npuq_dump_tensor *to)
{
	struct npuq_tensor *tensor = &to->tensor;

	tensor->size = from->bytes.size;
	if (from->evidence != NPUQ_EVIDENCE_MISSING)
		tensor->data = npuq_record_bytes(group, from->bytes);
	if (tensor->data)
		to->mark = from->evidence == NPUQ_EVIDENCE_EXACT ? NPUQ_DUMP_INTACT :
								   NPUQ_DUMP_MAY_HAVE_CHANGED;
	if (from->device.known) {
		tensor->dtype = from->device.dtype;
		tensor->format = NPUQ_FORMAT_PRIMARY(from->device.format);
		tensor->groups = NPUQ_FORMAT_GROUPS(from->device.format);
		tensor->shape = shape_of(&from->device);
	}
	if (from->original.known) {
		to->original_dtype = from->original.dtype;
		tensor->original_format = NPUQ_FORMAT_PRIMARY(from->original.format);
		tensor->original_shape = shape_of(&from->original);
	}
}

/* The model's description must not be passed off on bytes that it does not fit. */
static int take_known(struct npuq_incident *incident, const struct npuq_dbg_tensor *known,
		      struct npuq_dump_tensor *to)
{
	struct npuq_tensor *tensor = &to->tensor;

	if (to->mark == NPUQ_DUMP_MISSING && !tensor->size)
		tensor->size = known->size;
	if (tensor->dtype == NPUQ_DT_UNDEFINED ? known->size > tensor->size :
						 !npuq_is_same_tensor(tensor, known))
		return 0;
	return npuq_dump_tensor_describe(&incident->arena, to, known);
}

static const struct npuq_dbg_tensor *known_tensors(const struct npuq_incident *incident,
						   enum npuq_role role, size_t *count)
{
	*count = 0;
	if (!has_op_tensors(incident) || role == NPUQ_WORKSPACE)
		return NULL;
	*count = role == NPUQ_INPUT ? incident->op->input_count : incident->op->output_count;
	return role == NPUQ_INPUT ? incident->op->inputs : incident->op->outputs;
}

/* The later parts of chains follow these. */
static uint32_t given_count(const struct npuq_record *record)
{
	uint32_t count = 0;

	while (count < record->tensor_count && !record->mbufs[count].chain.part)
		count++;
	return count;
}

/* Where the dump's own tensors start in the record. Those before are of the model around it. */
static uint32_t first_own_tensor(const struct npuq_record *record)
{
	if (record->op.op_index != NPUQ_OP_WHOLE_MODEL || is_about_model(record))
		return 0;
	return given_count(record) - npuq_min(record->op_tensor_count, given_count(record));
}

/* The tensor that is no operand but the text of a long note, or null. */
static const struct npuq_record_tensor *find_long_note(const struct npuq_record *record)
{
	const struct npuq_record_tensor *last;

	if (record->cause != NPUQ_CAUSE_EXCEPTION || !given_count(record))
		return NULL;
	last = &record->tensors[given_count(record) - 1];
	return last->role == NPUQ_WORKSPACE && last->device.dtype == NPUQ_DT_STRING ? last : NULL;
}

static struct npuq_text whole_note(struct npuq_group *group, const struct npuq_record *record)
{
	const struct npuq_record_tensor *tensor = find_long_note(record);
	const char *text = tensor ? npuq_record_bytes(group, tensor->bytes) : NULL;

	if (!text)
		return text_of(record->note);
	return (struct npuq_text){ text, strnlen(text, tensor->bytes.size) };
}

/* The dump's next tensor, as a missing one. */
static struct npuq_dump_tensor *add_tensor(struct npuq_incident *incident, enum npuq_role role,
					   bool of_model)
{
	size_t before = incident->dump.tensor_count++;
	struct npuq_dump_tensor *to = &incident->tensors[before];

	*to = (struct npuq_dump_tensor){
		.role = role,
		.mark = NPUQ_DUMP_MISSING,
		.tensor = { NPUQ_DT_UNDEFINED, NPUQ_FORMAT_ND,
			    .original_format = NPUQ_FORMAT_RESERVED },
		.index = before && to[-1].role == role ? to[-1].index + 1 : 0,
		.name = "",
		.original_name = "",
		.original_dtype = NPUQ_DT_UNDEFINED,
		.input_type = role == NPUQ_INPUT ? INPUT_TYPE_TENSOR : 0,
		.of_model = of_model,
	};
	return to;
}

/* Fills in @to, the dump's last tensor, from the record's tensor @index. A message adds more. */
static void take_operand(struct npuq_incident *incident, uint32_t index,
			 struct npuq_dump_tensor *to)
{
	const struct npuq_message *message = npuq_incident_message(incident, index);
	struct npuq_dump_tensor whole;

	incident->dumped[index] = to;
	take_recorded(incident->group, &incident->record->tensors[index], to);
	if (!message)
		return;
	whole = *to;
	for (unsigned int i = 0; i < message->count; i++) {
		const struct npuq_message_tensor *from = &message->tensors[i];

		to[i] = whole;
		to[i].index += i;
		to[i].name = from->name;
		to[i].tensor = (struct npuq_tensor){
			.dtype = from->desc.dtype,
			.format = NPUQ_FORMAT_PRIMARY(from->desc.format),
			.groups = NPUQ_FORMAT_GROUPS(from->desc.format),
			.shape = { from->desc.shape.dims, from->desc.shape.rank },
			.original_format = NPUQ_FORMAT_RESERVED,
			.data = whole.tensor.data ? from->data : NULL,
			.size = from->size,
		};
	}
	incident->dump.tensor_count += message->count - 1;
}

static struct npuq_dump_tensor *add_part(struct npuq_incident *incident,
					 const struct npuq_dump_tensor *first, uint16_t part)
{
	struct npuq_dump_tensor *to = add_tensor(incident, first->role, first->of_model);

	to->part = part;
	to->part_of = first->index;
	to->arg_index = first->arg_index;
	return to;
}

static uint32_t count_left_out(const struct npuq_record_chain *chain)
{
	if (!chain->left_out_from || chain->left_out_to < chain->left_out_from)
		return 0;
	return chain->left_out_to - chain->left_out_from + 1;
}

/* The later parts of the record's tensor @first, which is in the dump. */
static void add_parts(struct npuq_incident *incident, uint32_t first)
{
	const struct npuq_record *record = incident->record;
	const struct npuq_record_chain *whole = &record->mbufs[first].chain;

	for (uint32_t i = first + 1; i < record->tensor_count; i++) {
		const struct npuq_record_chain *chain = &record->mbufs[i].chain;

		if (!chain->part || chain->first != first)
			continue;
		take_operand(incident, i, add_part(incident, incident->dumped[first], chain->part));
	}
	for (uint32_t i = 0; i < count_left_out(whole); i++)
		add_part(incident, incident->dumped[first], whole->left_out_from + i);
}

/*
 * Those that the model lists and the record lacks are named as missing. Parts of chains come after
 * them, where the model has no name to give.
 */
static int add_role(struct npuq_incident *incident, enum npuq_role role, bool of_model,
		    uint32_t *arguments)
{
	const struct npuq_record *record = incident->record;
	uint32_t own = first_own_tensor(record), start = of_model ? 0 : own;
	uint32_t next = start, end = of_model ? own : given_count(record);
	size_t known_count = 0;
	const struct npuq_dbg_tensor *known =
		of_model ? NULL : known_tensors(incident, role, &known_count);
	int ret = 0;

	for (size_t index = 0; !ret;) {
		struct npuq_dump_tensor *to;

		while (next < end && (record->tensors[next].role != role ||
				      &record->tensors[next] == find_long_note(record)))
			next++;
		if (next == end && index >= known_count)
			break;
		to = add_tensor(incident, role, of_model);
		to->arg_index = (*arguments)++;
		if (next < end)
			take_operand(incident, next++, to);
		for (; !ret && to < incident->tensors + incident->dump.tensor_count; to++, index++)
			if (index < known_count)
				ret = take_known(incident, &known[index], to);
	}
	for (uint32_t i = start; !ret && i < end; i++)
		if (record->tensors[i].role == role)
			add_parts(incident, i);
	return ret;
}

/* Adds their tensors to @count. One that is out of reach or damaged is dumped as its bytes. */
static int read_messages(struct npuq_incident *incident, size_t *count)
{
	for (uint32_t i = 0; i < incident->record->tensor_count && *count < MOST_NAMED_TENSORS;
	     i++) {
		const struct npuq_record_tensor *tensor = &incident->record->tensors[i];
		struct npuq_bytes bytes = { .size = tensor->bytes.size };
		int ret;

		if (tensor->device.format != NPUQ_FORMAT_CONTENTS || tensor->role == NPUQ_WORKSPACE)
			continue;
		bytes.data = npuq_record_bytes(incident->group, tensor->bytes);
		ret = bytes.data ? npuq_contents_read(bytes, &incident->contents[i]) : -ENODATA;
		if (ret == -ENOMEM)
			return ret;
		*count += ret ? 0 : incident->contents[i]->message.count;
	}
	return 0;
}

int npuq_incident_open(struct npuq_incident *incident, struct npuq_group *group,
		       const struct npuq_record *record)
{
	struct npuq_bytes model = { npuq_record_bytes(group, record->model), record->model.size };
	int ret = 0;

	*incident = (struct npuq_incident){ group, record };
	if (model.data)
		ret = npuq_model_info_read(model, &incident->model);
	if (ret == -ENOMEM)
		return ret;
	/* The tensors are worth having even without their names. */
	if (ret)
		npuq_log(NPUQ_LOG_WARNING, "record %llu: %s", record->id, npuq_last_error());
	return npuq_incident_describe(incident);
}

int npuq_incident_describe(struct npuq_incident *incident)
{
	const struct npuq_record *record = incident->record;
	size_t room = record->tensor_count + 1;
	uint32_t arguments = 0;
	int ret;

	incident->note = whole_note(incident->group, record);
	ret = read_messages(incident, &room);
	if (ret)
		return ret;
	find_op(incident);
	if (incident->op)
		room += incident->op->input_count + incident->op->output_count;
	for (uint32_t i = 0; i < record->tensor_count; i++)
		room += count_left_out(&record->mbufs[i].chain);
	incident->tensors = arena_new(&incident->arena, struct npuq_dump_tensor, room);
	incident->dump = (struct npuq_dump){
		.task_id = record->op.task,
		.stream_id = record->op.stream,
		.time_us = record->time_ns / 1000,
		.tensors = incident->tensors,
	};
	ret = incident->tensors ? set_names(incident) : -ENOMEM;
	for (enum npuq_role role = NPUQ_INPUT; !ret && role <= NPUQ_WORKSPACE; role++) {
		ret = add_role(incident, role, false, &arguments);
		if (!ret)
			ret = add_role(incident, role, true, &arguments);
	}
	for (size_t i = 0; i < incident->dump.tensor_count; i++)
		if (npuq_incident_is_unfinished(incident, &incident->tensors[i]))
			incident->tensors[i].mark = NPUQ_DUMP_MAY_HAVE_CHANGED;
	return ret;
}

void npuq_incident_close(struct npuq_incident *incident)
{
	for (uint32_t i = 0; i < incident->record->tensor_count; i++)
		free(incident->contents[i]);
	npuq_dbg_op_free(incident->op);
	npuq_model_info_close(&incident->model);
	npuq_arena_free(&incident->arena);
}
