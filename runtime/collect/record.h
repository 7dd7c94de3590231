/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef NPUQ_COLLECT_RECORD_H
#define NPUQ_COLLECT_RECORD_H

#include <npuq/trigger.h>

/* Brings a record's counts and text within their arrays, whatever a member has written. */
void npuq_record_bound(struct npuq_record *record);

/* Releases a record that could not be written. This member gets it again after the others. */
void npuq_record_defer(struct npuq_group *group, struct npuq_record *record);
/* How long until deferred records come back; NPUQ_FOREVER if there are none. */
int64_t npuq_record_retry_ns(struct npuq_group *group);
/* Ends their pause now. */
void npuq_record_hasten_retry(struct npuq_group *group);

#endif
