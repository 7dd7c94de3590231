// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "forms.h"

static const char *const state_names[] = {
	[NPUQ_LINK_UNCONNECTED] = "unconnected", [NPUQ_LINK_CONNECTED] = "connected",
	[NPUQ_LINK_ABNORMAL] = "abnormal",	 [NPUQ_LINK_STOPPED] = "stopped",
	[NPUQ_LINK_REFUSED] = "refused",
};

const char *link_state_name(enum npuq_link_state state)
{
	return state_names[state];
}

static json_t *json_positions(struct npuq_positions positions)
{
	if (!positions.first)
		return json_null();
	return json_pack("{so so}", "first", json_count(positions.first), "last",
			 positions.last == UINT64_MAX ? json_null() : json_count(positions.last));
}

#define SET_COUNT(json, stats, field) json_object_set_new(json, #field, json_count((stats)->field))

static json_t *json_endpoint(struct npuq_endpoint *endpoint)
{
	struct npuq_endpoint_stats stats = { sizeof(stats) };
	json_t *json = json_object();

	npuq_endpoint_stats(endpoint, &stats);
	SET_COUNT(json, &stats, channels);
	SET_COUNT(json, &stats, unlinked);
	SET_COUNT(json, &stats, turned_away);
	SET_COUNT(json, &stats, polls);
	SET_COUNT(json, &stats, busy_polls);
	json_object_set_new(json, "io_uring", json_boolean(stats.io_uring));
	return json;
}

static void add_stats(json_t *json, const struct npuq_channel_stats *stats)
{
	json_object_set_new(json, "state", json_string(state_names[stats->state]));
	SET_COUNT(json, stats, window);
	SET_COUNT(json, stats, position);
	SET_COUNT(json, stats, last_position);
	SET_COUNT(json, stats, queued);
	SET_COUNT(json, stats, in_flight);
	SET_COUNT(json, stats, started);
	SET_COUNT(json, stats, completed);
	SET_COUNT(json, stats, interrupted);
	SET_COUNT(json, stats, dropped);
	SET_COUNT(json, stats, senders);
	SET_COUNT(json, stats, mbufs);
	SET_COUNT(json, stats, bytes);
	SET_COUNT(json, stats, wire_bytes);
	SET_COUNT(json, stats, transfers);
	SET_COUNT(json, stats, waits_for_credit);
	SET_COUNT(json, stats, waits_for_room);
	SET_COUNT(json, stats, waits_for_memory);
	SET_COUNT(json, stats, slow);
	SET_COUNT(json, stats, latency_min_ns);
	SET_COUNT(json, stats, latency_mean_ns);
	SET_COUNT(json, stats, latency_max_ns);
	SET_COUNT(json, stats, links);
	SET_COUNT(json, stats, link_failures);
	SET_COUNT(json, stats, refusals);
	SET_COUNT(json, stats, link_time_ns);
	SET_COUNT(json, stats, peer_changes);
	json_object_set_new(json, "maybe_lost", json_positions(stats->maybe_lost));
	json_object_set_new(json, "maybe_repeated", json_positions(stats->maybe_repeated));
}

json_t *channel_json(struct npuq_endpoint *endpoint, struct npuq_channel *channel,
		     enum npuq_channel_role role, const char *queue)
{
	struct npuq_channel_stats stats = { sizeof(stats) };
	json_t *json = json_pack("{so so ss}", "queue", json_c_string(queue), "url",
				 json_c_string(npuq_channel_url(channel)), "role",
				 role == NPUQ_SENDER ? "sender" : "receiver");

	npuq_channel_stats(channel, &stats);
	add_stats(json, &stats);
	json_object_set_new(json, "endpoint", json_endpoint(endpoint));
	return json;
}
