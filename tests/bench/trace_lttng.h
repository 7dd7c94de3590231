/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* An LTTng-UST event with a span's fields. Its own timestamp stands for the end. */
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER peer
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "trace_lttng.h"

#if !defined(NPUQ_TRACE_LTTNG_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define NPUQ_TRACE_LTTNG_H

#include <lttng/tracepoint.h>

/* clang-format off */
LTTNG_UST_TRACEPOINT_EVENT(peer, span,
	LTTNG_UST_TP_ARGS(uint64_t, number),
	LTTNG_UST_TP_FIELDS(
		lttng_ust_field_integer(uint64_t, begin, number)
		lttng_ust_field_integer(uint64_t, transaction_id, number)
		lttng_ust_field_integer(uint64_t, bytes, 64)
		lttng_ust_field_integer(uint64_t, position, number)
		lttng_ust_field_integer(uint64_t, link, 0)
		lttng_ust_field_integer(uint32_t, task, 0)
		lttng_ust_field_integer(uint32_t, label, 1)
		lttng_ust_field_integer(int16_t, outcome, 0)
		lttng_ust_field_integer(uint8_t, kind, 1)))
/* clang-format on */

#endif

#include <lttng/tracepoint-event.h>
