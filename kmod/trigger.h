/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Triggers that a member fires, and reading records. */
#ifndef NPUQ_TRIGGER_H
#define NPUQ_TRIGGER_H

#include "member.h"

int npuq_ioctl_trigger(struct npuq_member *member, void *data);
int npuq_ioctl_record_read(struct npuq_member *member, void *data);
int npuq_ioctl_record_ack(struct npuq_member *member, void *data);

#endif
