// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* npuq status --prometheus. The format wants all of one metric's samples together. */
#include <inttypes.h>
#include <string.h>

#include "status.h"

#define MAX_METRICS 24

/* A name that ends in _total is a counter's, and one in _seconds has its value in nanoseconds. */
struct metric {
	const char *name;
	const char *help;
	uint64_t value;
};

/* An empty one ends them. */
struct metrics {
	struct metric each[MAX_METRICS];
};

struct printer {
	const struct npuq_status *status;
	/* The name in the latest heading. */
	const char *metric;
};

static struct metrics group_metrics(const struct npuq_status *status)
{
	return (struct metrics){ {
		{ "group_size_bytes", "Room for mbuf data", status->size },
		{ "group_used_bytes", "All that is not free", status->bytes_in_use },
		{ "group_member_bytes", "Data that members hold", status->memory.members },
		{ "group_queue_bytes", "Data in queues", status->memory.queues },
		{ "group_record_bytes", "Data that exception records hold",
		  status->memory.records },
		{ "group_library_bytes", "Room for data that npuq itself takes",
		  status->memory.library },
		{ "group_free_bytes", "Room that is free", status->memory.free },
		{ "group_largest_free_bytes", "The largest free piece",
		  status->memory.largest_free },
		{ "group_lock_stuck", "1 while a stopped member holds the allocator's lock",
		  status->stopped_lock_holder != 0 },
		{ "group_max_mbufs", "Mbufs that the group can have", status->max_mbufs },
		{ "group_used_mbufs", "Mbufs with members, in queues and in records",
		  status->mbufs_in_use },
		{ "group_lost_mbufs_total", "Messages that died with a member",
		  status->mbufs_lost },
		{ "group_deaths_total", "Members that have died", status->members_died },
		{ "group_pending_records", "Exception records not yet collected",
		  status->records_pending },
		{ "group_dropped_records_total", "Triggers that found no room",
		  status->records_dropped },
		{ "group_unmatched_reports_total", "Driver reports on this host for no member",
		  status->reports_unmatched },
		{ "group_traced", "1 while the group is being traced", status->tracer != 0 },
	} };
}

static struct metrics queue_metrics(const struct npuq_queue_status *queue)
{
	const struct npuq_queue_stats *stats = &queue->stats;

	return (struct metrics){ {
		{ "queue_depth", "Messages that the queue can hold", stats->depth },
		{ "queue_length", "Messages in the queue", stats->length },
		{ "queue_bytes", "Data in the queue", queue->holds.bytes },
		{ "queue_full", "1 while it is full, by its depth or its share of memory",
		  stats->full },
		{ "queue_stuck", "1 while the queue is stuck", queue->stuck },
		{ "queue_enqueued_total", "Messages accepted", stats->enqueued },
		{ "queue_dequeued_total", "Messages taken", stats->dequeued },
		{ "queue_overwritten_total", "Messages dropped to make room", stats->overwritten },
		{ "queue_aged_out_total", "Messages dropped for their age", stats->aged_out },
		{ "queue_leased", "Messages that workers have", stats->leased },
		{ "queue_returned", "Messages whose worker has gone", stats->returned },
		{ "queue_redelivered_total", "Deliveries after a worker had gone",
		  stats->redelivered },
		{ "queue_failed_total", "Leases that ended in failure", stats->failed },
		{ "queue_producers", "Members that enqueue", stats->producers.members },
		{ "queue_consumers", "Members that dequeue", stats->consumers.members },
		{ "queue_producer_deaths_total", "Producers that have died",
		  stats->producers.deaths },
		{ "queue_consumer_deaths_total", "Consumers that have died",
		  stats->consumers.deaths },
		{ "queue_found_full_total", "Calls that found the queue full",
		  stats->producers.blocked },
		{ "queue_found_empty_total", "Calls that found the queue empty",
		  stats->consumers.blocked },
	} };
}

static struct metrics member_metrics(const struct npuq_member_status *member)
{
	return (struct metrics){ {
		{ "member_mbufs", "Mbufs that the member holds", member->holds.mbufs },
		{ "member_bytes", "Data that the member holds", member->holds.bytes },
		{ "member_open_operators", "Operators begun and not ended", member->open_ops },
		{ "member_operator_age_seconds", "Age of the oldest open operator",
		  member->op_age_ns },
	} };
}

static struct metrics sender_metrics(const struct npuq_sender_status *sender)
{
	return (struct metrics){ {
		{ "sender_linked", "1 while the sender has a link", sender->linked },
		{ "sender_ended", "1 if its last message ended its stream", sender->ended },
		{ "sender_enqueued_total", "Messages of the sender that were enqueued",
		  sender->enqueued },
		{ "sender_dropped_total", "Messages that left its queue without arriving",
		  sender->dropped },
	} };
}

static bool ends_with(const char *text, const char *end)
{
	return strlen(text) >= strlen(end) && !strcmp(text + strlen(text) - strlen(end), end);
}

/* A metric's first sample comes with its heading. */
static void start_sample(struct printer *printer, const struct metric *metric)
{
	if (strcmp(printer->metric, metric->name) != 0)
		printf("# HELP npuq_%s %s.\n# TYPE npuq_%s %s\n", metric->name, metric->help,
		       metric->name, ends_with(metric->name, "_total") ? "counter" : "gauge");
	printer->metric = metric->name;
	printf("npuq_%s{group=\"%s\"", metric->name, printer->status->name);
}

/* Backslashes are escaped as unprintable bytes are, so that no two names give the same series. */
static void print_label(const char *label, const char *value)
{
	char shown[4 * NPUQ_QUEUE_NAME_SIZE];

	printf(",%s=\"", label);
	while (*value) {
		size_t length = strcspn(value, "\\");

		for (const char *at = npuq_printable(shown, sizeof(shown), value, length); *at;
		     at++) {
			if (*at == '\\' || *at == '"')
				putchar('\\');
			putchar(*at);
		}
		value += length;
		if (*value == '\\') {
			fputs("\\\\x5c", stdout);
			value++;
		}
	}
	putchar('"');
}

static void end_sample(const struct metric *metric)
{
	if (ends_with(metric->name, "_seconds"))
		printf("} %.3f\n", (double)metric->value / 1e9);
	else
		printf("} %" PRIu64 "\n", metric->value);
}

static void print_queue_metric(struct printer *printer, struct metric metric, size_t index)
{
	for (const struct npuq_queue_status *queue = printer->status->queues; queue;
	     queue = queue->next) {
		metric.value = queue_metrics(queue).each[index].value;
		start_sample(printer, &metric);
		print_label("queue", queue->name);
		end_sample(&metric);
	}
}

static void print_member_metric(struct printer *printer, struct metric metric, size_t index,
				uint32_t self)
{
	for (const struct npuq_member_status *member = printer->status->members; member;
	     member = member->next) {
		metric.value = member_metrics(member).each[index].value;
		if (member->id == self)
			continue;
		start_sample(printer, &metric);
		printf(",member=\"%u\",pid=\"%u\"", member->id, member->pid);
		print_label("name", member->name);
		print_label("command", member->comm);
		end_sample(&metric);
	}
}

static void print_link_metric(struct printer *printer, const char *queue, const char *role,
			      const struct npuq_link_status *link)
{
	struct metric metric = { "link_state", "1 for the state that a channel's link is in" };

	if (!link->url[0])
		return;
	for (enum npuq_link_state state = 0; state <= NPUQ_LINK_REFUSED; state++) {
		metric.value = state == link->state;
		start_sample(printer, &metric);
		print_label("queue", queue);
		print_label("role", role);
		print_label("url", link->url);
		print_label("state", link_state_name(state));
		end_sample(&metric);
	}
}

static void print_sender_metric(struct printer *printer, struct metric metric, size_t index)
{
	for (const struct npuq_sender_status *sender = printer->status->senders; sender;
	     sender = sender->next) {
		metric.value = sender_metrics(sender).each[index].value;
		start_sample(printer, &metric);
		print_label("queue", sender->queue->name);
		print_label("name", sender->name);
		printf(",sender=\"%016" PRIx64 "\"", sender->id);
		end_sample(&metric);
	}
}

void print_metrics(const struct npuq_status *status, uint32_t self)
{
	struct metrics metrics = group_metrics(status);
	struct printer printer = { status, "" };

	for (const struct metric *metric = metrics.each; metric->name; metric++) {
		start_sample(&printer, metric);
		end_sample(metric);
	}
	metrics = queue_metrics(&(struct npuq_queue_status){});
	for (size_t index = 0; metrics.each[index].name; index++)
		print_queue_metric(&printer, metrics.each[index], index);
	metrics = member_metrics(&(struct npuq_member_status){});
	for (size_t index = 0; metrics.each[index].name; index++)
		print_member_metric(&printer, metrics.each[index], index, self);
	for (const struct npuq_queue_status *queue = status->queues; queue; queue = queue->next) {
		print_link_metric(&printer, queue->name, "sender", &queue->sender);
		print_link_metric(&printer, queue->name, "receiver", &queue->receiver);
	}
	metrics = sender_metrics(&(struct npuq_sender_status){});
	for (size_t index = 0; metrics.each[index].name; index++)
		print_sender_metric(&printer, metrics.each[index], index);
}
