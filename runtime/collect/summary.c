// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* An incident in words. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/utsname.h>

#include <npuq/status.h>

#include "collect/incident.h"
#include "common/error.h"

#define SHOWN_NAME_SIZE 1024
#define NS_PER_MS 1000000
#define BYTES_PER_LINE 16
/* An input's words and numbers, and its user data in hexadecimal and as text. */
#define INPUT_LINE_SIZE (128 + 3 * NPUQ_USER_DATA_SIZE)
/* The words around a message's metadata. */
#define META_LINE_SIZE 64
/* For all metadata: half of what a dump's header may take. */
#define META_ROOM ((size_t)8 << 20)

static const struct {
	const char *name;
	const char *meaning;
} causes[] = {
	{ "unknown", "the record is damaged" },
	[NPUQ_CAUSE_REQUEST] = { "request", "a program or an administrator asked" },
	[NPUQ_CAUSE_DRIVER] = { "driver", "an NPU driver reported a fault" },
	[NPUQ_CAUSE_DEATH] = { "death", "the process died inside the operator" },
	[NPUQ_CAUSE_DEADLINE] = { "deadline", "the operator outlasted its deadline" },
	[NPUQ_CAUSE_EXCEPTION] = { "exception", "the operator raised one, or was interrupted" },
	[NPUQ_CAUSE_DEVICE] = { "device", "the device's runtime reported a fault" },
};

const char *npuq_cause_name(enum npuq_cause cause)
{
	return causes[npuq_bound(cause, ARRAY_SIZE(causes))].name;
}

static void print_text(FILE *to, struct npuq_text text)
{
	char shown[SHOWN_NAME_SIZE];

	fputs(npuq_printable(shown, sizeof(shown), text.data, text.length), to);
}

static void print_string(FILE *to, const char *string)
{
	print_text(to, (struct npuq_text){ string, strlen(string) });
}

static void print_ids(FILE *to, const struct npuq_record_op *op)
{
	fprintf(to, ", stream %u, task %u", op->stream, op->task);
}

static void print_op(FILE *to, const struct npuq_dbg_op *known, const struct npuq_record_op *op)
{
	if (known) {
		print_text(to, known->name);
		fputs(" (", to);
		print_text(to, known->type);
		fputs(")", to);
	} else if (op->op_index == NPUQ_OP_UNDECLARED) {
		fputs("undeclared", to);
	} else {
		fputs(op->op_index == NPUQ_OP_WHOLE_MODEL ? "the whole model" : "unknown", to);
	}
}

static void print_subject(const struct npuq_incident *incident, FILE *to)
{
	const struct npuq_record *record = incident->record;
	const struct npuq_dbg_op *op = incident->op;

	fputs("operator: ", to);
	if (!op && *record->op_name) {
		print_string(to, record->op_name);
		if (record->op.op_index == NPUQ_OP_UNDECLARED) {
			fputs(" (", to);
			print_string(to, record->op_type);
			fputs(")", to);
		}
		if (record->op.stream || record->op.task || record->cause == NPUQ_CAUSE_DEVICE)
			print_ids(to, &record->op);
	} else if (record->op.op_index == NPUQ_OP_NONE) {
		fputs("none was open", to);
	} else {
		print_op(to, op, &record->op);
		print_ids(to, &record->op);
	}
	if (record->op.open)
		fprintf(to, ", open for %s%llu ms", record->unseen_ns ? "at least " : "",
			record->op.age_ns / NS_PER_MS);
	for (size_t i = 0; op && i < op->original_name_count; i++) {
		fputs(i ? ", " : "\noriginal names: ", to);
		print_text(to, op->original_names[i]);
	}
	if (incident->model.dbg) {
		fputs("\nmodel: ", to);
		print_text(to, npuq_dbg_model_name(incident->model.dbg));
		/* These are a run's, and a device may fault outside any. */
		if (record->cause != NPUQ_CAUSE_DEVICE || record->recent_count)
			fprintf(to, ", id %u, session %llu, step %llu", record->model_id,
				record->session, record->op.step);
	}
	if (op && record->op.op_index == NPUQ_OP_WHOLE_MODEL && record->tensor_count &&
	    !*record->op_name)
		fputs("\ntensors: the model's, not the operator's", to);
	fputc('\n', to);
}

static void print_marks(const struct npuq_incident *incident, FILE *to)
{
	const struct npuq_dump *dump = &incident->dump;

	for (size_t i = 0; i < dump->tensor_count; i++) {
		const struct npuq_dump_tensor *tensor = &dump->tensors[i];

		if (*tensor->name) {
			fprintf(to, "%s %u: named ", npuq_role_name(tensor->role), tensor->index);
			print_string(to, tensor->name);
			fputc('\n', to);
		}
		if (tensor->of_model)
			fprintf(to, "%s %u: the model's, not the operator's\n",
				npuq_role_name(tensor->role), tensor->index);
		if (tensor->part)
			fprintf(to, "%s %u: part %u of the chain at %s %u\n",
				npuq_role_name(tensor->role), tensor->index, tensor->part,
				npuq_role_name(tensor->role), tensor->part_of);
		if (npuq_incident_is_unfinished(incident, tensor))
			fprintf(to, "output %u: unfinished\n", tensor->index);
		else if (tensor->mark != NPUQ_DUMP_INTACT)
			fprintf(to, "%s %u: %s\n", npuq_role_name(tensor->role), tensor->index,
				tensor->mark == NPUQ_DUMP_MISSING ?
					"missing" :
					"may have changed since the trigger");
	}
}

static void print_note(struct npuq_text note, FILE *to)
{
	for (size_t at = 0; at < note.length;) {
		const char *start = note.data + at, *end = memchr(start, '\n', note.length - at);
		struct npuq_text line = { start, end ? (size_t)(end - start) : note.length - at };

		fputs("note: ", to);
		print_text(to, line);
		fputc('\n', to);
		at += line.length + 1;
	}
}

static void print_recent(const struct npuq_incident *incident, FILE *to)
{
	for (uint32_t i = 0; i < incident->record->recent_count; i++) {
		const struct npuq_record_op *op = &incident->record->recent[i];
		struct npuq_dbg_op *known = npuq_incident_read_op(incident, op);

		fputs(i ? "  " : "recent operators, newest first:\n  ", to);
		print_op(to, known, op);
		/* Ids that the program left out must not pass for the device's. */
		if (op->stream || op->task || incident->record->cause != NPUQ_CAUSE_DEVICE)
			print_ids(to, op);
		fprintf(to, ", step %llu, transaction %llu, %llu ms before%s\n", op->step,
			op->transaction_id, op->age_ns / NS_PER_MS, op->open ? ", open" : "");
		npuq_dbg_op_free(known);
	}
}

char *npuq_origin_line(struct npuq_group *group, uint32_t member, const char *member_name)
{
	char host[SHOWN_NAME_SIZE], name[SHOWN_NAME_SIZE], *line;
	struct utsname system = {};

	uname(&system);
	if (asprintf(&line, "host: %s, group %s, member %u (%s), npuq %s\n",
		     npuq_printable(host, sizeof(host), system.nodename, strlen(system.nodename)),
		     group->name, member,
		     npuq_printable(name, sizeof(name), member_name,
				    strnlen(member_name, NPUQ_MEMBER_NAME_SIZE)),
		     npuq_version()) < 0)
		return NULL;
	return line;
}

/* Without the zeros at its end, and as text too if it is text. Returns the end of what it wrote. */
static char *put_user_data(char *to, const uint8_t *data)
{
	static const char digits[] = "0123456789abcdef";
	size_t size = NPUQ_USER_DATA_SIZE;
	bool is_text = true;

	while (size && !data[size - 1])
		size--;
	if (!size)
		return to;
	to = stpcpy(to, ", user data ");
	for (size_t i = 0; i < size; i++) {
		*to++ = digits[data[i] >> 4];
		*to++ = digits[data[i] & 0xf];
		is_text &= data[i] >= ' ' && data[i] <= '~';
	}
	return is_text ? to + sprintf(to, " (%.*s)", (int)size, (const char *)data) : to;
}

/* Enough for all the metadata, even if each byte has to be escaped, unless that is too much. */
static size_t room_for_meta(const struct npuq_incident *incident)
{
	size_t room = 0;

	for (uint32_t i = 0; i < incident->record->tensor_count; i++)
		if (incident->contents[i])
			room += 4 * incident->contents[i]->meta.length + 1;
	return npuq_min(room, META_ROOM);
}

/* On one line, and taking from @room. Returns the end of what it wrote. */
static char *put_meta(char *to, const struct npuq_dump_tensor *tensor, struct npuq_text meta,
		      size_t *room)
{
	to += sprintf(to, "%s %u: metadata", npuq_role_name(tensor->role), tensor->index);
	/* In JSON a line break or a tab is only a space. */
	for (size_t at = 0, length; at<meta.length && * room> 1; at += length + 1) {
		size_t shown;

		length = strcspn(meta.data + at, "\t\n\r");
		*to++ = ' ';
		shown = strlen(npuq_printable(to, *room, meta.data + at, length));
		to += shown;
		*room -= shown + 1;
	}
	return stpcpy(to, "\n");
}

const char *npuq_incident_identify(struct npuq_incident *incident, const char *origin)
{
	const struct npuq_record *record = incident->record;
	size_t meta_room = room_for_meta(incident);
	char *text = arena_new(&incident->arena, char,
			       strlen(origin) + 1 + meta_room +
				       (size_t)record->tensor_count *
					       (INPUT_LINE_SIZE + META_LINE_SIZE));
	char *end = text ? stpcpy(text, origin) : NULL;

	for (uint32_t i = 0; text && i < record->tensor_count; i++) {
		const struct npuq_dump_tensor *tensor = incident->dumped[i];
		const struct npuq_record_mbuf *mbuf = &record->mbufs[i];
		static const uint8_t zeros[NPUQ_USER_DATA_SIZE];

		if (tensor && incident->contents[i] && incident->contents[i]->meta.length)
			end = put_meta(end, tensor, incident->contents[i]->meta, &meta_room);
		if (!tensor || tensor->role != NPUQ_INPUT ||
		    (!mbuf->transaction_id && !memcmp(mbuf->user_data, zeros, sizeof(zeros))))
			continue;
		end += sprintf(end, "input %u: transaction id %llu", tensor->index,
			       mbuf->transaction_id);
		end = stpcpy(put_user_data(end, mbuf->user_data), "\n");
	}
	return text;
}

/* The earliest records are the ones kept, so it is the last dumps that can tell of a loss. */
static void print_dropped(const struct npuq_incident *incident, FILE *to)
{
	struct npuq_membership *membership = &incident->group->membership;
	uint64_t before = incident->record->dropped_before;
	struct npuq_ioc_group_status status;

	fprintf(to, "records dropped: %" PRIu64 " before this one", before);
	if (!membership->backend->status(membership, &status) && status.records_dropped > before)
		fprintf(to, ", and %llu between it and this dump", status.records_dropped - before);
	fputc('\n', to);
}

static void print_queues(struct npuq_group *group, FILE *to)
{
	struct npuq_status *status;

	if (npuq_group_status(group, &status)) {
		fprintf(to, "queues: unknown: %s\n", npuq_last_error());
		return;
	}
	fprintf(to, "queues, when this was written (%" PRIu64 " of %" PRIu64 " bytes in use):\n",
		status->bytes_in_use, status->size);
	for (const struct npuq_queue_status *queue = status->queues; queue; queue = queue->next) {
		const struct npuq_queue_stats *stats = &queue->stats;

		fputs("  ", to);
		print_string(to, queue->name);
		fprintf(to,
			": holds %u of %u; %" PRIu64 " enqueued, %" PRIu64 " dequeued, %" PRIu64
			" dropped\n",
			stats->length, stats->depth, stats->enqueued, stats->dequeued,
			stats->overwritten + stats->aged_out);
	}
	npuq_status_free(status);
}

static void print_driver_data(const struct npuq_record *record, FILE *to)
{
	fprintf(to, "driver data: %u bytes", record->driver_data_size);
	for (uint32_t i = 0; i < record->driver_data_size; i++)
		fprintf(to, "%s%02x", i % BYTES_PER_LINE ? " " : "\n  ", record->driver_data[i]);
	fputc('\n', to);
}

int npuq_incident_summarize(struct npuq_incident *incident, enum npuq_exception_level level,
			    FILE *to)
{
	const struct npuq_record *record = incident->record;
	uint32_t cause = npuq_bound(record->cause, ARRAY_SIZE(causes));
	char *origin = npuq_origin_line(incident->group, record->member, record->member_name);
	const char *inputs = npuq_incident_identify(incident, "");

	if (!origin || !inputs) {
		free(origin);
		return npuq_fail_nomem();
	}
	fprintf(to, "cause: %s (%s)\n%spid: %u (", causes[cause].name, causes[cause].meaning,
		origin, record->pid);
	free(origin);
	print_string(to, record->comm);
	fprintf(to, "), device %u\n", record->device);
	print_subject(incident, to);
	if (record->unseen_ns)
		fprintf(to,
			"time of death: unknown; noticed %llu ms after its last operator began, to which ages count\n",
			record->unseen_ns / NS_PER_MS);
	fprintf(to, "error code: %u\ntransaction id: %llu\n%s", record->error_code,
		record->op.transaction_id, inputs);
	print_marks(incident, to);
	if (record->tensors_not_kept)
		fprintf(to,
			"note: %u of its tensors found no room: records may hold only part of the group; run npuq collect, or raise --size\n",
			record->tensors_not_kept);
	print_note(incident->note, to);
	if (record->driver_data_size || level == NPUQ_EXCEPTION_DETAIL)
		print_driver_data(record, to);
	print_dropped(incident, to);
	print_recent(incident, to);
	if (level == NPUQ_EXCEPTION_DETAIL)
		print_queues(incident->group, to);
	return 0;
}
