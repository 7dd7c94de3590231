// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* npuq status. */
#include <inttypes.h>
#include <string.h>

#include "status.h"

/* Returns whether it printed. */
static bool print_lock_holder(FILE *to, const struct npuq_status *status)
{
	const struct npuq_member_status *member = status->members;

	while (member && member->id != status->stopped_lock_holder)
		member = member->next;
	if (!member)
		return false;
	fprintf(to, "\nSTUCK: allocation: member %u, pid %u (", member->id, member->pid);
	print_safely(to, member->name);
	fprintf(to, "), %s; continue or kill it\n", member->activity);
	return true;
}

void print_reasons(FILE *to, const struct npuq_status *status, bool stuck)
{
	const char *gap = stuck && print_lock_holder(to, status) ? "" : "\n";

	for (const struct npuq_queue_status *queue = status->queues; queue; queue = queue->next) {
		if (!queue->why || queue->stuck != stuck)
			continue;
		fprintf(to, "%s%s '", gap, stuck ? "STUCK: queue" : "queue");
		print_safely(to, queue->name);
		fprintf(to, "': %s\n", queue->why);
		gap = "";
	}
}

/* Returns whether it printed. */
static bool print_link(FILE *to, const char *queue, const char *direction,
		       const struct npuq_link_status *link, bool titled)
{
	if (!link->url[0])
		return false;
	if (!titled)
		fprintf(to, "\n%-11s %9s  CHANNEL\n", "LINK", "SECONDS");
	fprintf(to, "%-11s %9" PRIu64 "  ", link_state_name(link->state),
		link->age_ns / 1000000000);
	print_safely(to, queue);
	fprintf(to, " %s ", direction);
	print_safely(to, link->url);
	fputc('\n', to);
	return true;
}

static void print_senders(FILE *to, const struct npuq_sender_status *sender)
{
	if (sender)
		fprintf(to, "\n%-11s %9s %12s %9s  SENDER\n", "LINK", "SECONDS", "ENQUEUED",
			"DROPPED");
	for (; sender; sender = sender->next) {
		fprintf(to, "%-11s %9" PRIu64 " %12" PRIu64 " %9" PRIu64 "  ",
			sender->linked ? "connected" : "gone", sender->age_ns / 1000000000,
			sender->enqueued, sender->dropped);
		print_safely(to, sender->name);
		fputs(" at ", to);
		print_safely(to, sender->address);
		fputs(" to ", to);
		print_safely(to, sender->queue->name);
		fputs(sender->ended ? "; its stream has ended\n" : "\n", to);
	}
}

void print_links(FILE *to, const struct npuq_status *status)
{
	bool titled = false;

	for (const struct npuq_queue_status *queue = status->queues; queue; queue = queue->next) {
		titled |= print_link(to, queue->name, "to", &queue->sender, titled);
		titled |= print_link(to, queue->name, "from", &queue->receiver, titled);
	}
	print_senders(to, status->senders);
}

void print_leases(FILE *to, const struct npuq_status *status)
{
	bool titled = false;

	for (const struct npuq_queue_status *queue = status->queues; queue; queue = queue->next) {
		const struct npuq_queue_stats *stats = &queue->stats;

		if (!stats->leased && !stats->returned && !stats->redelivered && !stats->failed)
			continue;
		if (!titled)
			fprintf(to, "\n%6s %8s %11s %9s  QUEUE\n", "LEASED", "RETURNED",
				"REDELIVERED", "FAILED");
		titled = true;
		fprintf(to, "%6u %8u %11" PRIu64 " %9" PRIu64 "  ", stats->leased, stats->returned,
			stats->redelivered, stats->failed);
		print_safely(to, queue->name);
		fputc('\n', to);
	}
}

static void print_queues(const struct npuq_queue_status *queue)
{
	if (queue)
		printf("\n%6s %6s %12s %12s %9s %9s %9s %12s  QUEUE\n", "LENGTH", "DEPTH",
		       "ENQUEUED", "DEQUEUED", "DROPPED", "PRODUCERS", "CONSUMERS", "BYTES");
	for (; queue; queue = queue->next) {
		const struct npuq_queue_stats *stats = &queue->stats;

		printf("%6u %6u %12" PRIu64 " %12" PRIu64 " %9" PRIu64 " %9u %9u %12" PRIu64 "  ",
		       stats->length, stats->depth, stats->enqueued, stats->dequeued,
		       stats->overwritten + stats->aged_out, stats->producers.members,
		       stats->consumers.members, queue->holds.bytes);
		print_safely(stdout, queue->name);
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
			printf("\n%10s %8s %9s %8s %12s  NAME\n", "MEMBER", "PID", "OPERATORS",
			       "MBUFS", "BYTES");
		titled = true;
		printf("%10u %8u %9u %8" PRIu64 " %12" PRIu64 "  ", member->id, member->pid,
		       member->open_ops, member->holds.mbufs, member->holds.bytes);
		print_safely(stdout, member->name);
		printf(" %s\n", member->activity);
	}
}

static void print_status(const struct npuq_status *status, uint32_t self)
{
	printf("group:   %s, on the %s back end; owner %u:%u, mode %04o\n", status->name,
	       status->backend, status->uid, status->gid, status->mode);
	printf("in use:  %" PRIu64 " of %u mbufs, %" PRIu64 " of %" PRIu64 " bytes\n",
	       status->mbufs_in_use, status->max_mbufs, status->bytes_in_use, status->size);
	printf("held by: members %" PRIu64 ", queues %" PRIu64 ", records %" PRIu64
	       ", npuq itself %" PRIu64 "\n",
	       status->memory.members, status->memory.queues, status->memory.records,
	       status->memory.library);
	printf("free:    %" PRIu64 " bytes, of which the largest piece has %" PRIu64 "\n",
	       status->memory.free, status->memory.largest_free);
	printf("records: %u pending, %" PRIu64 " dropped, %" PRIu64 " driver reports unmatched\n",
	       status->records_pending, status->records_dropped, status->reports_unmatched);
	printf("deaths:  %" PRIu64 ", which lost %" PRIu64 " mbufs\n", status->members_died,
	       status->mbufs_lost);
	print_queues(status->queues);
	print_leases(stdout, status);
	print_links(stdout, status);
	print_members(status->members, self);
	print_reasons(stdout, status, false);
	print_reasons(stdout, status, true);
}

int run_status(int argc, char **argv)
{
	const char *group_name = NULL;
	bool json = false, prometheus = false;
	struct npuq_status *status;
	struct npuq_group *group;
	int exit_status = EXIT_SUCCESS;
	const struct command_option known[] = {
		FLAG_OPTION(&prometheus, "prometheus", 0,
			    "Print metrics in Prometheus's text format"),
		GROUP_OPTION(&group_name),
		JSON_OPTION(&json, "Print JSON"),
		{},
	};

	parse_command_line(
		argc, argv, known, NULL,
		"Show a group's queues and members, who holds what, and why a queue is stuck.");
	if (json && prometheus)
		return fail_usage(argv[0], "choose --json or --prometheus");
	if (open_existing_group(group_name, &group))
		return EXIT_FAILURE;
	if (npuq_group_status(group, &status))
		return close_group(group, NULL, fail_library());
	if (json)
		exit_status = print_json(status_json(status, npuq_group_member(group)));
	else if (prometheus)
		print_metrics(status, npuq_group_member(group));
	else
		print_status(status, npuq_group_member(group));
	npuq_status_free(status);
	return close_group(group, NULL, exit_status);
}
