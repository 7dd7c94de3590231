// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* What one refresh of npuq top says. */
#include <inttypes.h>
#include <string.h>

#include "status.h"

#define BAR_WIDTH 10

struct rates {
	bool known;
	double enqueued;
	double dequeued;
	double dropped;
};

struct short_number {
	char text[16];
};

/* In five characters at most, such as 999, 1.2K or 340M. */
static struct short_number shorten(double value, double base)
{
	struct short_number number;
	const char *unit = " KMGTPE";

	for (; value >= 999.5 && unit[1]; unit++)
		value /= base;
	snprintf(number.text, sizeof(number.text), "%.*f%.*s",
		 value < 9.95 && (*unit != ' ' || value != (int)value), value, *unit != ' ', unit);
	return number;
}

static struct short_number shorten_bytes(uint64_t bytes)
{
	return shorten((double)bytes, 1024);
}

static struct short_number shorten_rate(struct rates rates, double rate)
{
	return rates.known ? shorten(rate, 1000) : (struct short_number){ "-" };
}

/* Both lists are in the order of their ids, so @earlier only moves on. */
static struct rates rates_of(const struct npuq_queue_status *queue,
			     const struct npuq_queue_status **earlier, double seconds)
{
	const struct npuq_queue_stats *now = &queue->stats, *then;
	uint64_t dropped;

	while (*earlier && (*earlier)->stats.id < now->id)
		*earlier = (*earlier)->next;
	if (!*earlier || strcmp((*earlier)->name, queue->name))
		return (struct rates){};
	then = &(*earlier)->stats;
	/* It has been removed and made again. */
	if (now->enqueued < then->enqueued || now->overwritten < then->overwritten ||
	    now->aged_out < then->aged_out)
		return (struct rates){};
	dropped = now->overwritten - then->overwritten + now->aged_out - then->aged_out;
	return (struct rates){
		true,
		(double)(now->enqueued - then->enqueued) / seconds,
		now->dequeued > then->dequeued ?
			(double)(now->dequeued - then->dequeued) / seconds :
			0,
		(double)dropped / seconds,
	};
}

static void print_queues(FILE *to, const struct npuq_queue_status *queue,
			 const struct npuq_queue_status *earlier, double seconds)
{
	if (queue)
		fprintf(to, "\n%6s %6s %6s %6s %6s %-*s %6s  QUEUE\n", "IN/S", "OUT/S", "DROP/S",
			"LENGTH", "DEPTH", BAR_WIDTH + 2, "", "BYTES");
	for (; queue; queue = queue->next) {
		const struct npuq_queue_stats *stats = &queue->stats;
		struct rates rates = rates_of(queue, &earlier, seconds);
		int filled = stats->full ?
				     BAR_WIDTH :
				     (stats->length * BAR_WIDTH + stats->depth - 1) / stats->depth;

		fprintf(to, "%6s %6s %6s %6u %6u [%-*.*s] %6s  ",
			shorten_rate(rates, rates.enqueued).text,
			shorten_rate(rates, rates.dequeued).text,
			shorten_rate(rates, rates.dropped).text, stats->length, stats->depth,
			BAR_WIDTH, filled, "##########", shorten_bytes(queue->holds.bytes).text);
		print_safely(to, queue->name);
		fputc('\n', to);
	}
}

static void print_members(FILE *to, const struct npuq_member_status *member, uint32_t self)
{
	bool titled = false;

	for (; member; member = member->next) {
		if (member->id == self)
			continue;
		if (!titled)
			fprintf(to, "\n%7s %6s %6s  NAME\n", "PID", "MBUFS", "BYTES");
		titled = true;
		fprintf(to, "%7u %6" PRIu64 " %6s  ", member->pid, member->holds.mbufs,
			shorten_bytes(member->holds.bytes).text);
		print_safely(to, member->name);
		fprintf(to, " %s\n", member->activity);
	}
}

void print_frame(FILE *to, const struct npuq_status *status, const struct npuq_status *before,
		 double seconds, uint32_t self)
{
	fprintf(to, "group %s, on the %s back end%s\n", status->name, status->backend,
		status->tracer ? ", being traced" : "");
	fprintf(to, "memory:  %s of %s, in %" PRIu64 " of %u mbufs\n",
		shorten_bytes(status->bytes_in_use).text, shorten_bytes(status->size).text,
		status->mbufs_in_use, status->max_mbufs);
	fprintf(to, "held by: members %s, queues %s, records %s, npuq itself %s\n",
		shorten_bytes(status->memory.members).text,
		shorten_bytes(status->memory.queues).text,
		shorten_bytes(status->memory.records).text,
		shorten_bytes(status->memory.library).text);
	fprintf(to, "free:    %s, of which the largest piece has %s\n",
		shorten_bytes(status->memory.free).text,
		shorten_bytes(status->memory.largest_free).text);
	fprintf(to, "records: %u pending, %" PRIu64 " dropped; deaths: %" PRIu64 "\n",
		status->records_pending, status->records_dropped, status->members_died);
	print_reasons(to, status, true);
	print_queues(to, status->queues, before ? before->queues : NULL, seconds);
	print_leases(to, status);
	print_links(to, status);
	print_members(to, status->members, self);
	print_reasons(to, status, false);
}

json_t *frame_json(const struct npuq_status *status, const struct npuq_status *before,
		   double seconds, uint32_t self)
{
	const struct npuq_queue_status *earlier = before ? before->queues : NULL;
	json_t *json = status_json(status, self);
	size_t index = 0;

	for (const struct npuq_queue_status *queue = status->queues; queue; queue = queue->next) {
		struct rates rates = rates_of(queue, &earlier, seconds);

		json_object_set_new(json_array_get(json_object_get(json, "queues"), index++),
				    "per_second",
				    rates.known ?
					    json_pack("{sf sf sf}", "enqueued", rates.enqueued,
						      "dequeued", rates.dequeued, "dropped",
						      rates.dropped) :
					    json_null());
	}
	return json;
}
