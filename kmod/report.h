/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* From a driver's report to the member that registered the stream. */
#ifndef NPUQ_REPORT_H
#define NPUQ_REPORT_H

#include "member.h"

/* Under group->lock. Turns waiting reports into records, and returns false if some remain. */
bool npuq_reports_record(struct npuq_group *group);
u64 npuq_reports_unmatched(void);

void npuq_streams_unregister_all(struct npuq_member *member);
int npuq_ioctl_stream(struct npuq_member *member, void *data);

#endif
