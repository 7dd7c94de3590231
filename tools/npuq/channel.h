/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef NPUQ_COMMAND_CHANNEL_H
#define NPUQ_COMMAND_CHANNEL_H

#include "command.h"

/* Prints one line of statistics. */
void print_channel(struct npuq_endpoint *endpoint, struct npuq_channel *channel,
		   enum npuq_channel_role role, const char *queue, bool json);

#endif
