// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <inttypes.h>

#include "forms.h"

struct field {
	const char *name;
	uint64_t value;
};

/* Adds the fields, which end with an empty one, to @object and returns it. */
static json_t *with_numbers(json_t *object, const struct field *fields)
{
	for (; fields->name; fields++)
		json_object_set_new(object, fields->name, json_count(fields->value));
	return object;
}

static json_t *side_json(const struct npuq_queue_side_stats *side)
{
	return with_numbers(json_object(), (const struct field[]){
						   { "members", side->members },
						   { "deaths", side->deaths },
						   { "exclusive", side->exclusive },
						   { "blocked", side->blocked },
						   {},
					   });
}

static json_t *link_json(const struct npuq_link_status *link)
{
	if (!link->url[0])
		return json_null();
	return json_pack("{so ss so}", "url", json_c_string(link->url), "state",
			 link_state_name(link->state), "age_ns", json_count(link->age_ns));
}

json_t *queue_stats_json(const struct npuq_queue_stats *stats)
{
	const struct field fields[] = {
		{ "depth", stats->depth },
		{ "length", stats->length },
		{ "max_age_ns", stats->max_age_ns },
		{ "enqueued", stats->enqueued },
		{ "dequeued", stats->dequeued },
		{ "overwritten", stats->overwritten },
		{ "aged_out", stats->aged_out },
		{ "leased", stats->leased },
		{ "returned", stats->returned },
		{ "redelivered", stats->redelivered },
		{ "failed", stats->failed },
		{ "reader_position", stats->reader_position },
		{ "writer_position", stats->writer_position },
		{},
	};

	return with_numbers(json_pack("{sb sb so so sb}", "overwrite",
				      stats->policy & NPUQ_QUEUE_OVERWRITE, "custom_ids",
				      stats->policy & NPUQ_QUEUE_CUSTOM_IDS, "producers",
				      side_json(&stats->producers), "consumers",
				      side_json(&stats->consumers), "full", stats->full),
			    fields);
}

static json_t *sender_json(const struct npuq_sender_status *sender)
{
	const struct field fields[] = {
		{ "age_ns", sender->age_ns },
		{ "enqueued", sender->enqueued },
		{ "dropped", sender->dropped },
		{},
	};

	return with_numbers(
		json_pack("{so so so sb sb}", "id", json_sprintf("%016" PRIx64, sender->id), "name",
			  json_c_string(sender->name), "address", json_c_string(sender->address),
			  "linked", sender->linked, "ended", sender->ended),
		fields);
}

static json_t *senders_json(const struct npuq_status *status, const struct npuq_queue_status *queue)
{
	json_t *json = json_array();

	for (const struct npuq_sender_status *each = status->senders; each; each = each->next)
		if (each->queue == queue)
			json_array_append_new(json, sender_json(each));
	return json;
}

static json_t *queue_json(const struct npuq_status *status, const struct npuq_queue_status *queue)
{
	json_t *json =
		json_pack("{so sb ss? so so so so}", "name", json_c_string(queue->name), "stuck",
			  queue->stuck, "why", queue->why, "sender", link_json(&queue->sender),
			  "receiver", link_json(&queue->receiver), "mbufs",
			  json_count(queue->holds.mbufs), "bytes", json_count(queue->holds.bytes));

	json_object_set_new(json, "senders", senders_json(status, queue));
	json_object_update_new(json, queue_stats_json(&queue->stats));
	return json;
}

static json_t *member_json(const struct npuq_member_status *member)
{
	const struct field fields[] = {
		{ "id", member->id },
		{ "pid", member->pid },
		{ "open_operators", member->open_ops },
		{ "operator_age_ns", member->op_age_ns },
		{ "mbufs", member->holds.mbufs },
		{ "bytes", member->holds.bytes },
		{},
	};

	return with_numbers(json_pack("{so so sb ss}", "name", json_c_string(member->name),
				      "command", json_c_string(member->comm), "alive",
				      member->alive, "activity", member->activity),
			    fields);
}

static json_t *memory_json(const struct npuq_memory_status *memory)
{
	const struct field fields[] = {
		{ "members", memory->members }, { "queues", memory->queues },
		{ "records", memory->records }, { "library", memory->library },
		{ "free", memory->free },	{},
	};

	return with_numbers(json_object(), fields);
}

json_t *status_json(const struct npuq_status *status, uint32_t self)
{
	const struct field fields[] = {
		{ "size", status->size },
		{ "max_mbufs", status->max_mbufs },
		{ "uid", status->uid },
		{ "gid", status->gid },
		{ "mbufs_in_use", status->mbufs_in_use },
		{ "bytes_in_use", status->bytes_in_use },
		{ "largest_free", status->memory.largest_free },
		{ "mbufs_lost", status->mbufs_lost },
		{ "members_died", status->members_died },
		{ "records_pending", status->records_pending },
		{ "records_dropped", status->records_dropped },
		{ "reports_unmatched", status->reports_unmatched },
		{ "tracer", status->tracer },
		{ "stopped_lock_holder", status->stopped_lock_holder },
		{},
	};
	json_t *queues = json_array(), *members = json_array();
	json_t *json = json_pack("{ss ss so}", "group", status->name, "backend", status->backend,
				 "mode", json_sprintf("%04o", status->mode));

	for (const struct npuq_queue_status *queue = status->queues; queue; queue = queue->next)
		json_array_append_new(queues, queue_json(status, queue));
	for (const struct npuq_member_status *member = status->members; member;
	     member = member->next)
		if (member->id != self)
			json_array_append_new(members, member_json(member));
	json_object_set_new(with_numbers(json, fields), "memory", memory_json(&status->memory));
	json_object_set_new(json, "queues", queues);
	json_object_set_new(json, "members", members);
	return json;
}
