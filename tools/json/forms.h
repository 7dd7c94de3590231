/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the command prints with --json, and the Python package returns. Each value is new. */
#ifndef NPUQ_JSON_FORMS_H
#define NPUQ_JSON_FORMS_H

#include <jansson.h>

#include <npuq.h>

/* A JSON string for any bytes: those that are not UTF-8 go through npuq_printable(). */
json_t *json_text(const char *text, size_t length);
json_t *json_c_string(const char *text);

/* A JSON number, or from 2^63 on, where Jansson's end, a string of its digits. */
json_t *json_count(uint64_t number);

const char *link_state_name(enum npuq_link_state state);
const char *route_state_name(enum npuq_route_state state);

/* The member whose id is @self is left out. */
json_t *status_json(const struct npuq_status *status, uint32_t self);
json_t *queue_stats_json(const struct npuq_queue_stats *stats);
json_t *routes_json(const struct npuq_route_status *list);
json_t *channel_json(struct npuq_endpoint *endpoint, struct npuq_channel *channel,
		     enum npuq_channel_role role, const char *queue);
json_t *collected_json(const struct npuq_collected *collected);

#endif
