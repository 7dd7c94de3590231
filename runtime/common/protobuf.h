/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef NPUQ_COMMON_PROTOBUF_H
#define NPUQ_COMMON_PROTOBUF_H

#include <npuq/base.h>
#include <protobuf-c/protobuf-c.h>

#include "common/arena.h"

/*
 * Decodes @bytes into at most @budget bytes of @arena. Fails with -EBADMSG, -E2BIG or -ENOMEM, and
 * has a sentence only for the last.
 */
int npuq_protobuf_unpack(struct npuq_arena *arena, size_t budget,
			 const ProtobufCMessageDescriptor *type, struct npuq_bytes bytes,
			 ProtobufCMessage **out);

#endif
