// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* A compiled model, written field by field. Numbers take 4 bytes, so that every length is fixed. */
#include <err.h>
#include <stdio.h>
#include <string.h>

#include "dbg/workload.h"

#define HEADER_SIZE 256
#define TABLE_CELLS 10
#define VARINT_SIZE 4
#define FIELD_SIZE (2 * VARINT_SIZE)
#define NAME_SIZE 8
#define TENSOR_SIZE (4 * FIELD_SIZE + 2)
#define NODE_SIZE (7 * FIELD_SIZE + 2 * NAME_SIZE + 2 + 2 * TENSOR_SIZE)
#define TASK_SIZE (3 * FIELD_SIZE)

enum wire_type {
	NUMBER = 0,
	LENGTH = 2,
};

static void put_field(FILE *file, uint32_t field, enum wire_type type, uint32_t value)
{
	const uint32_t numbers[] = { field << 3 | type, value };

	for (int n = 0; n < 2; n++)
		for (int i = 0; i < VARINT_SIZE; i++)
			fputc((int)(numbers[n] >> 7 * i & 0x7f) | (i < VARINT_SIZE - 1) << 7, file);
}

/* FLOAT ND [1024]. */
static void put_tensor(FILE *file, uint32_t field)
{
	put_field(file, field, LENGTH, TENSOR_SIZE);
	put_field(file, 2, NUMBER, 1);
	put_field(file, 3, LENGTH, FIELD_SIZE);
	put_field(file, 1, NUMBER, 1024);
	put_field(file, 4, LENGTH, 2);
	fputs("ND", file);
}

static void put_node(FILE *file, uint32_t id, uint32_t source)
{
	put_field(file, 6, LENGTH, NODE_SIZE);
	put_field(file, 1, LENGTH, NAME_SIZE);
	fprintf(file, "%0*u", NAME_SIZE, id);
	put_field(file, 5, LENGTH, NAME_SIZE + 2);
	fprintf(file, "%0*u:0", NAME_SIZE, source);
	put_field(file, 21, NUMBER, id);
	put_field(file, 28, NUMBER, 0);
	put_field(file, 29, NUMBER, 4096);
	put_tensor(file, 33);
	put_tensor(file, 34);
}

static void put_task(FILE *file, uint32_t id)
{
	put_field(file, 10, LENGTH, TASK_SIZE);
	put_field(file, 20, LENGTH, 2 * FIELD_SIZE);
	put_field(file, 1, LENGTH, FIELD_SIZE);
	put_field(file, 4, NUMBER, id);
}

void write_om(const char *path, uint32_t op_count, uint64_t weight_size)
{
	const uint32_t nodes = op_count * (FIELD_SIZE + NODE_SIZE), graph = FIELD_SIZE + nodes;
	const uint32_t tasks = op_count * (FIELD_SIZE + TASK_SIZE);
	const uint64_t table[TABLE_CELLS] = {
		3, 1, 0, weight_size, 0, weight_size, graph, 2, weight_size + graph, tasks,
	};
	const uint64_t length = sizeof(table) + weight_size + graph + tasks;
	uint8_t header[HEADER_SIZE] = { 'I', 'M', 'O', 'D', [5] = 1, [11] = 0x20 };
	FILE *file = fopen(path, "we");

	if (!file)
		err(1, "%s", path);
	memcpy(header + 184, &length, sizeof(length));
	fwrite(header, sizeof(header), 1, file);
	fwrite(table, sizeof(table), 1, file);
	fseeko(file, weight_size, SEEK_CUR);
	put_field(file, 7, LENGTH, nodes);
	for (uint32_t id = 0; id < op_count; id++)
		put_node(file, id, (id ?: op_count) - 1);
	for (uint32_t id = 0; id < op_count; id++)
		put_task(file, id);
	if (ferror(file) || fclose(file))
		err(1, "%s", path);
}
