// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stdlib.h>

#include "common/array.h"

void *npuq_grow(void *array, size_t *room, size_t count, size_t item_size)
{
	if (count < *room)
		return array;
	array = reallocarray(array, 2 * count + 1, item_size);
	if (array)
		*room = 2 * count + 1;
	return array;
}
