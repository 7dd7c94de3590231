// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* npuq status. */
#include <inttypes.h>
#include <string.h>

#include "group.h"

struct options {
	const char *group_name;
	bool json;
};

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct options *options = state->input;

	if (key == ARGP_KEY_INIT)
		state->child_inputs[0] = &options->group_name;
	else if (key == OPTION_JSON)
		options->json = true;
	else
		return ARGP_ERR_UNKNOWN;
	return 0;
}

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

static json_t *queue_json(const struct npuq_queue_status *queue)
{
	const struct npuq_queue_stats *stats = &queue->stats;
	const struct field fields[] = {
		{ "depth", stats->depth },
		{ "length", stats->length },
		{ "max_age_ns", stats->max_age_ns },
		{ "enqueued", stats->enqueued },
		{ "dequeued", stats->dequeued },
		{ "overwritten", stats->overwritten },
		{ "aged_out", stats->aged_out },
		{ "reader_position", stats->reader_position },
		{ "writer_position", stats->writer_position },
		{ "mbufs", queue->holds.mbufs },
		{ "bytes", queue->holds.bytes },
		{},
	};

	return with_numbers(
		json_pack("{so sb sb so so}", "name", json_text(queue->name, strlen(queue->name)),
			  "overwrite", stats->policy & NPUQ_QUEUE_OVERWRITE, "custom_ids",
			  stats->policy & NPUQ_QUEUE_CUSTOM_IDS, "producers",
			  side_json(&stats->producers), "consumers", side_json(&stats->consumers)),
		fields);
}

static json_t *member_json(const struct npuq_member_status *member)
{
	const struct field fields[] = {
		{ "id", member->id },
		{ "pid", member->pid },
		{ "open_operators", member->open_ops },
		{ "mbufs", member->holds.mbufs },
		{ "bytes", member->holds.bytes },
		{},
	};

	return with_numbers(json_pack("{so sb}", "command",
				      json_text(member->comm, strlen(member->comm)), "alive",
				      member->alive),
			    fields);
}

static json_t *status_json(const struct npuq_status *status, uint32_t self)
{
	const struct field fields[] = {
		{ "size", status->size },
		{ "max_mbufs", status->max_mbufs },
		{ "uid", status->uid },
		{ "gid", status->gid },
		{ "mbufs_in_use", status->mbufs_in_use },
		{ "bytes_in_use", status->bytes_in_use },
		{ "mbufs_lost", status->mbufs_lost },
		{ "members_died", status->members_died },
		{ "records_pending", status->records_pending },
		{ "records_dropped", status->records_dropped },
		{ "reports_unmatched", status->reports_unmatched },
		{},
	};
	json_t *queues = json_array(), *members = json_array();
	json_t *json = json_pack("{ss ss so}", "group", status->name, "backend", status->backend,
				 "mode", json_sprintf("%04o", status->mode));

	for (const struct npuq_queue_status *queue = status->queues; queue; queue = queue->next)
		json_array_append_new(queues, queue_json(queue));
	for (const struct npuq_member_status *member = status->members; member;
	     member = member->next)
		if (member->id != self)
			json_array_append_new(members, member_json(member));
	json_object_set_new(with_numbers(json, fields), "queues", queues);
	json_object_set_new(json, "members", members);
	return json;
}

static void print_name(const char *name)
{
	char shown[4 * NPUQ_QUEUE_NAME_SIZE];

	printf("  %s", npuq_printable(shown, sizeof(shown), name, strlen(name)));
}

static void print_queues(const struct npuq_queue_status *queue)
{
	if (queue)
		printf("\n%6s %6s %12s %12s %9s %9s %9s %12s  QUEUE\n", "LENGTH", "DEPTH",
		       "ENQUEUED", "DEQUEUED", "DROPPED", "PRODUCERS", "CONSUMERS", "BYTES");
	for (; queue; queue = queue->next) {
		const struct npuq_queue_stats *stats = &queue->stats;

		printf("%6u %6u %12" PRIu64 " %12" PRIu64 " %9" PRIu64 " %9u %9u %12" PRIu64,
		       stats->length, stats->depth, stats->enqueued, stats->dequeued,
		       stats->overwritten + stats->aged_out, stats->producers.members,
		       stats->consumers.members, queue->holds.bytes);
		print_name(queue->name);
		putchar('\n');
	}
}

static void print_members(const struct npuq_member_status *member, uint32_t self)
{
	bool titled = false;

	for (; member; member = member->next) {
		if (member->id == self)
			continue;
		if (!titled)
			printf("\n%10s %8s %9s %8s %12s  COMMAND\n", "MEMBER", "PID", "OPERATORS",
			       "MBUFS", "BYTES");
		titled = true;
		printf("%10u %8u %9u %8" PRIu64 " %12" PRIu64, member->id, member->pid,
		       member->open_ops, member->holds.mbufs, member->holds.bytes);
		print_name(member->comm);
		puts(member->alive ? "" : " (dead)");
	}
}

static void print_status(const struct npuq_status *status, uint32_t self)
{
	printf("group:   %s, on the %s back end; owner %u:%u, mode %04o\n", status->name,
	       status->backend, status->uid, status->gid, status->mode);
	printf("in use:  %" PRIu64 " of %u mbufs, %" PRIu64 " of %" PRIu64 " bytes\n",
	       status->mbufs_in_use, status->max_mbufs, status->bytes_in_use, status->size);
	printf("records: %u pending, %" PRIu64 " dropped, %" PRIu64 " driver reports unmatched\n",
	       status->records_pending, status->records_dropped, status->reports_unmatched);
	printf("deaths:  %" PRIu64 ", which lost %" PRIu64 " mbufs\n", status->members_died,
	       status->mbufs_lost);
	print_queues(status->queues);
	print_members(status->members, self);
}

int run_status(int argc, char **argv)
{
	static const struct argp_option known[] = {
		{ "json", OPTION_JSON, NULL, 0, "Print JSON" },
		{},
	};
	static const struct argp_child children[] = { { &group_name_argp }, {} };
	static const struct argp argp = { known, parse_option, NULL,
					  "Show a group's queues and members, and who holds what.",
					  children };
	struct options options = {};
	struct npuq_status *status;
	struct npuq_group *group;
	int exit_status = EXIT_SUCCESS;

	argp_parse(&argp, argc, argv, 0, NULL, &options);
	if (open_existing_group(options.group_name, &group))
		return EXIT_FAILURE;
	if (npuq_group_status(group, &status))
		return close_group(group, NULL, fail_library());
	if (options.json)
		exit_status = print_json(status_json(status, npuq_group_member(group)));
	else
		print_status(status, npuq_group_member(group));
	npuq_status_free(status);
	return close_group(group, NULL, exit_status);
}
