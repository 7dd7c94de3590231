// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* One operator's statistics file as a dump. */
#include "dumpfile/reader.h"
#include "dumpfile/stats_table.h"

#define MAX_BYTES (16 << 20)
#define MAX_LINES 65536

static bool follows(const struct npuq_stats_row *row, const struct npuq_stats_row *before)
{
	if (row->tensor.role != before->tensor.role)
		return row->tensor.role > before->tensor.role;
	return row->tensor.index > before->tensor.index;
}

static int take_rows(struct npuq_reader *reader, const struct npuq_stats_row *rows, size_t count)
{
	struct npuq_recorded_stats *recorded = calloc(count + 1, sizeof(*recorded));

	reader->heap = recorded;
	if (!recorded || npuq_reader_reserve(reader, count))
		return npuq_fail_nomem();
	for (size_t i = 0; i < count; i++) {
		if (i && !follows(&rows[i], &rows[i - 1]))
			return npuq_damaged(
				"line %u: the rows are out of order, or of more than one operator",
				rows[i].line);
		reader->tensors[i] = rows[i].tensor;
		recorded[i] = rows[i].recorded;
	}
	reader->dump.tensor_count = count;
	reader->dump.container = "statistics";
	reader->dump.recorded = recorded;
	return 0;
}

int npuq_read_statistics(struct npuq_reader *reader)
{
	npuq_stats_rows rows = {};
	int ret;

	if (reader->file.size > MAX_BYTES)
		return npuq_damaged("a statistics file may have %d MiB", MAX_BYTES >> 20);
	ret = npuq_stats_table_read(reader->file, MAX_LINES, &reader->arena, &rows);
	if (!ret)
		ret = take_rows(reader, rows.items, rows.count);
	array_free(&rows);
	return ret;
}
