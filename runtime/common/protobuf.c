// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <errno.h>

#include "common/protobuf.h"

struct supply {
	struct npuq_arena *arena;
	size_t left;
	int error;
};

static void *take(void *context, size_t size)
{
	struct supply *supply = context;
	void *memory;

	if (size > supply->left) {
		supply->error = -E2BIG;
		return NULL;
	}
	supply->left -= size;
	memory = npuq_arena_alloc(supply->arena, 1, size);
	if (!memory)
		supply->error = -ENOMEM;
	return memory;
}

static void leave_to_arena(void *context, void *memory)
{
}

int npuq_protobuf_unpack(struct npuq_arena *arena, size_t budget,
			 const ProtobufCMessageDescriptor *type, struct npuq_bytes bytes,
			 ProtobufCMessage **out)
{
	struct supply supply = { arena, budget, -EBADMSG };
	ProtobufCAllocator allocator = { take, leave_to_arena, &supply };

	/* The format's own limit. */
	if (bytes.size > INT32_MAX)
		return -EBADMSG;
	*out = protobuf_c_message_unpack(type, &allocator, bytes.size, bytes.data);
	return *out ? 0 : supply.error;
}
