/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef NPUQ_H
#define NPUQ_H

#include <npuq/acl.h>
#include <npuq/base.h>
#include <npuq/call.h>
#include <npuq/channel.h>
#include <npuq/collect.h>
#include <npuq/compare.h>
#include <npuq/dump.h>
#include <npuq/dump_config.h>
#include <npuq/dump_tree.h>
#include <npuq/flow.h>
#include <npuq/graph.h>
#include <npuq/group.h>
#include <npuq/lease.h>
#include <npuq/mbuf.h>
#include <npuq/message.h>
#include <npuq/model.h>
#include <npuq/names.h>
#include <npuq/queue.h>
#include <npuq/route.h>
#include <npuq/run.h>
#include <npuq/status.h>
#include <npuq/tensor.h>
#include <npuq/trace.h>
#include <npuq/trigger.h>
#include <npuq/values.h>

#endif
