/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A record, explained by its model. */
#ifndef NPUQ_COLLECT_INCIDENT_H
#define NPUQ_COLLECT_INCIDENT_H

#include <stdio.h>

#include <npuq/collect.h>
#include <npuq/dump.h>

#include "common/arena.h"
#include "model/registered.h"
#include "queue/group.h"
#include "tensor/contents.h"

struct npuq_incident {
	struct npuq_group *group;
	const struct npuq_record *record;
	/* Empty if the record has no model, or a damaged one. */
	struct npuq_model_info model;
	/* The operator that the record is about, if the model knows it. */
	struct npuq_dbg_op *op;
	/* The whole of the note, which is the record's own unless it is too long for that. */
	struct npuq_text note;
	/* All but the summary. Payloads point into the group, and the rest into the arena. */
	struct npuq_dump dump;
	/* The dump's tensors, and the one among them, or null, for each of the record's. */
	struct npuq_dump_tensor *tensors;
	struct npuq_dump_tensor *dumped[NPUQ_MAX_TENSORS];
	/* Of each that is a message, or null. Its tensors follow one another from that one on. */
	struct npuq_contents *contents[NPUQ_MAX_TENSORS];
	struct npuq_arena arena;
};

/* The caller ends it with npuq_incident_close(), whether or not this succeeds. */
int npuq_incident_open(struct npuq_incident *incident, struct npuq_group *group,
		       const struct npuq_record *record);
void npuq_incident_close(struct npuq_incident *incident);

/* The second half of opening, for an incident that has its group, record and model. */
int npuq_incident_describe(struct npuq_incident *incident);

/* The message that the record's tensor @index is dumped as the tensors of, or null. */
static inline const struct npuq_message *npuq_incident_message(const struct npuq_incident *incident,
							       uint32_t index)
{
	const struct npuq_contents *contents = incident->contents[index];

	return contents && contents->message.count ? &contents->message : NULL;
}

/* The model's description of one of the record's operators, which the caller frees. Or null. */
struct npuq_dbg_op *npuq_incident_read_op(const struct npuq_incident *incident,
					  const struct npuq_record_op *op);

/* Whether @tensor is an output that an exception cut short, which must not pass for a result. */
static inline bool npuq_incident_is_unfinished(const struct npuq_incident *incident,
					       const struct npuq_dump_tensor *tensor)
{
	return incident->record->cause == NPUQ_CAUSE_EXCEPTION && tensor->role == NPUQ_OUTPUT &&
	       tensor->mark != NPUQ_DUMP_MISSING;
}

/* A line that names the host, the group, a member and npuq's version. The caller frees it. Or null. */
char *npuq_origin_line(struct npuq_group *group, uint32_t member, const char *member_name);

/* @origin, each input's transaction id and user data, and all metadata. In the arena, or null. */
const char *npuq_incident_identify(struct npuq_incident *incident, const char *origin);

/* 0 or -ENOMEM. The detail level adds the group's queues. */
int npuq_incident_summarize(struct npuq_incident *incident, enum npuq_exception_level level,
			    FILE *to);

#endif
