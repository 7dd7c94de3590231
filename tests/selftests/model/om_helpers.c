// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stdlib.h>
#include <string.h>

#include "common/util.h"
#include "model/om_helpers.h"

#define DUMP_FLOAT16 2

static char *space(size_t size)
{
	static char pool[1 << 22];
	static size_t used;

	if (size > sizeof(pool) - used)
		abort();
	used += size;
	return pool + used - size;
}

blob join_all(const blob *parts, size_t count)
{
	blob whole = { space(0) };

	for (size_t i = 0; i < count; i++) {
		memcpy(space(parts[i].length), parts[i].data ?: "", parts[i].length);
		whole.length += parts[i].length;
	}
	return whole;
}

static blob varint(uint64_t value)
{
	blob bytes = { space(0) };

	do {
		*space(1) = (char)((value & 0x7f) | (value > 0x7f ? 0x80 : 0));
		bytes.length++;
	} while (value >>= 7);
	return bytes;
}

blob number(unsigned int field, int64_t value)
{
	return join(varint(field << 3), varint(value));
}

blob sized(unsigned int field, blob value)
{
	return join(varint(field << 3 | 2), varint(value.length), value);
}

blob tensor(unsigned int field, blob extra)
{
	return message(field, number(2, DUMP_FLOAT16), message(3, number(1, 4)), string(4, "ND"),
		       number(10, 64), extra);
}

void put(struct om om, size_t offset, uint64_t value, size_t width)
{
	memcpy(om.data + offset, &value, width);
}

struct om wrap(blob graph, blob tasks, size_t cell)
{
	const blob partitions[] = { NPUQ_TEXT("\xff weights"), graph, tasks };
	const uint32_t types[] = { 1, 0, 2 };
	size_t front = HEADER_SIZE + 10 * cell;
	blob file = join((blob){ space(front), front }, partitions[0], graph, tasks);
	struct om om = { (uint8_t *)file.data, file.length };

	put(om, 0, 0x444f4d49, 4);
	put(om, 4, HEADER_SIZE, 4);
	put(om, 8, 0x20000000, 4);
	put(om, cell == 8 ? 184 : 76, om.size - HEADER_SIZE, cell);
	put(om, HEADER_SIZE, ARRAY_SIZE(types), 4);
	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		put(om, HEADER_SIZE + (1 + 3 * i) * cell, types[i], 4);
		put(om, HEADER_SIZE + (3 + 3 * i) * cell, partitions[i].length, cell);
	}
	return om;
}

struct om make_om(struct extras extras, size_t cell)
{
	blob x = message(6, string(1, "scope:x"), string(2, "Const"), number(21, 1),
			 number(29, 512), tensor(34, none));
	blob op = message(6, string(1, "op"), string(2, "Abs"), string(5, "scope:x:0"),
			  number(21, (1LL << 32) + 5), number(28, 512), number(29, 1024),
			  tensor(33, extras.input), tensor(34, extras.output), extras.node);
	blob out = message(6, string(1, "out"), string(2, "NetOutput"), string(5, "op:0"),
			   number(21, 2), number(28, 1024), tensor(33, none));
	blob kernel = message(20, message(1, number(2, 99), number(4, 5)), number(11, 8));

	return wrap(join(string(1, "m"), message(7, x, op, out), extras.model),
		    extras.tasks.data ? extras.tasks : message(10, kernel), cell);
}
