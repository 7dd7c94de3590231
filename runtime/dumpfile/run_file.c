// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <fcntl.h>
#include <unistd.h>

#include "common/text.h"
#include "dumpfile/msprobe.h"
#include "dumpfile/run_file.h"
#include "tensor/npz.h"

#define MAX_STATISTICS_BYTES (1 << 30)

static bool is_utf16(struct npuq_bytes bytes)
{
	return bytes_start_with(bytes, "\xff\xfe") || bytes_start_with(bytes, "\xfe\xff");
}

/* Its stack.json and construct.json, and its settings, have no "data". */
static bool starts_like_msprobe(const char *start)
{
	static const char *const keys[] = { "\"task\"", "\"dump_data_dir\"", "\"input_args\"",
					    "\"Max\"" };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (strstr(start, keys[i]))
			return strstr(start, "\"data\"");
	return false;
}

static enum npuq_content content_of_text(char *start)
{
	struct npuq_bytes bytes = { (uint8_t *)start, strlen(start) };
	struct npuq_text text = text_trimmed(text_of_file(bytes)), heading;
	char *titles;

	if (text_skip(&text, "{"))
		return starts_like_msprobe(start) ? NPUQ_HOLDS_MSPROBE : NPUQ_HOLDS_UNKNOWN;
	heading = npuq_stats_table_heading(bytes);
	if (!heading.length)
		return NPUQ_HOLDS_UNKNOWN;
	titles = start + (heading.data - start);
	titles[heading.length] = '\0';
	if (strcasestr(titles, "Op Name"))
		return NPUQ_HOLDS_STEP_TABLE;
	return strcasestr(titles, "File") ? NPUQ_HOLDS_REPORT : NPUQ_HOLDS_ONE_TABLE;
}

enum npuq_content npuq_content_of(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	char start[NPUQ_SNIFF_SIZE] = "";
	struct npuq_bytes bytes = { (uint8_t *)start };
	size_t kept = 0;
	ssize_t got;

	if (fd < 0)
		return NPUQ_HOLDS_UNKNOWN;
	got = TEMP_FAILURE_RETRY(pread(fd, start, sizeof(start) - 1, 0));
	close(fd);
	bytes.size = got < 0 ? 0 : got;
	if (npuq_is_npz(bytes))
		return NPUQ_HOLDS_NPZ;
	/* Such a file is known so that it is refused, and not passed over. */
	if (is_utf16(bytes)) {
		for (size_t i = strlen("\xff\xfe"); i < bytes.size; i++)
			if (start[i])
				start[kept++] = start[i];
		start[kept] = '\0';
	}
	return content_of_text(start);
}

static struct npuq_table_entry *intern(struct npuq_run_counter *counter, struct npuq_table *table,
				       struct npuq_text scope, const char *op_name, uint64_t number)
{
	size_t length = sizeof(number) + scope.length + 1 + strlen(op_name);
	char *at;

	if (array_reserve(&counter->key, length + 1))
		return NULL;
	at = mempcpy(counter->key.items, &number, sizeof(number));
	at = mempcpy(at, scope.data ?: "", scope.length);
	stpcpy(stpcpy(at, "/"), op_name);
	return npuq_table_intern(table, (struct npuq_text){ (char *)counter->key.items, length });
}

int npuq_run_counter_add(struct npuq_run_counter *counter, struct npuq_text scope,
			 const char *op_name, enum npuq_role role, uint32_t index, uint32_t *run)
{
	size_t known = counter->tensors.entries.count;
	struct npuq_table_entry *entry =
		intern(counter, &counter->tensors, scope, op_name, (uint64_t)role << 32 | index);

	if (entry && counter->tensors.entries.count > known)
		entry->value = 0;
	if (entry)
		entry = intern(counter, &counter->runs, scope, op_name, entry->value++);
	if (!entry)
		return npuq_fail_nomem();
	*run = entry->value;
	return 0;
}

void npuq_run_counter_free(struct npuq_run_counter *counter)
{
	npuq_table_free(&counter->tensors);
	npuq_table_free(&counter->runs);
	array_free(&counter->key);
}

struct numbered_row {
	uint32_t run;
	const struct npuq_stats_row *row;
};

static int by_run_then_tensor(const void *left, const void *right)
{
	const struct numbered_row *a = left, *b = right;
	const struct npuq_dump_tensor *first = &a->row->tensor, *second = &b->row->tensor;

	if (a->run != b->run)
		return ORDER(a->run, b->run);
	return first->role != second->role ? ORDER(first->role, second->role) :
					     ORDER(first->index, second->index);
}

static int sort_rows(struct npuq_run_file *file, const npuq_stats_rows *rows,
		     struct numbered_row *sorted)
{
	struct npuq_run_counter counter = {};
	int ret = 0;

	for (size_t i = 0; !ret && i < rows->count; i++) {
		const struct npuq_stats_row *row = &rows->items[i];

		sorted[i].row = row;
		ret = npuq_run_counter_add(&counter, (struct npuq_text){}, row->op_name,
					   row->tensor.role, row->tensor.index, &sorted[i].run);
	}
	file->count = counter.runs.entries.count;
	npuq_run_counter_free(&counter);
	qsort(sorted, rows->count, sizeof(*sorted), by_run_then_tensor);
	return ret;
}

static int gather_operators(struct npuq_run_file *file, const struct numbered_row *sorted,
			    size_t count)
{
	struct npuq_dump_tensor *tensors = arena_new(&file->arena, struct npuq_dump_tensor, count);
	/* The arena does not align for a long double. */
	struct npuq_recorded_stats *recorded = calloc(count, sizeof(*recorded));

	file->recorded = recorded;
	file->operators = arena_new(&file->arena, struct npuq_dump, file->count);
	if (!tensors || !recorded || !file->operators)
		return npuq_fail_nomem();
	for (size_t i = 0; i < count; i++) {
		const struct npuq_stats_row *row = sorted[i].row;
		struct npuq_dump *dump = &file->operators[sorted[i].run];

		if (!dump->tensor_count)
			*dump = (struct npuq_dump){
				row->op_name,
				row->op_type,
				row->task_id,
				row->stream_id,
				row->time_us,
				&tensors[i],
				.dfx_message = "",
				.container = "statistics",
				.recorded = &recorded[i],
			};
		dump->tensor_count++;
		tensors[i] = row->tensor;
		recorded[i] = row->recorded;
	}
	return 0;
}

static int read_rows(struct npuq_run_file *file, npuq_stats_rows *rows)
{
	if (is_utf16(file->bytes))
		return npuq_damaged("UTF-16 text; save it as UTF-8");
	if (file->bytes.size > MAX_STATISTICS_BYTES)
		return npuq_damaged("the statistics of a step may take %d GiB",
				    MAX_STATISTICS_BYTES >> 30);
	if (file->content == NPUQ_HOLDS_MSPROBE)
		return npuq_msprobe_read(file->bytes, &file->arena, rows, &file->reordered);
	return npuq_stats_table_read(file->bytes, UINT32_MAX, &file->arena, rows);
}

static int open_statistics(struct npuq_run_file *file)
{
	struct numbered_row *sorted = NULL;
	npuq_stats_rows rows = {};
	int ret = read_rows(file, &rows);

	if (!ret && rows.count) {
		sorted = calloc(rows.count, sizeof(*sorted));
		ret = sorted ? sort_rows(file, &rows, sorted) : npuq_fail_nomem();
		if (!ret)
			ret = gather_operators(file, sorted, rows.count);
	}
	free(sorted);
	array_free(&rows);
	npuq_file_unmap(&file->bytes);
	return ret;
}

static int open_npz(struct npuq_run_file *file)
{
	int ret = npuq_npz_open(file->bytes, &file->arena, &file->archive);

	if (ret)
		return ret;
	file->count = file->archive->count;
	file->operators = arena_new(&file->arena, struct npuq_dump, file->count);
	if (!file->operators)
		return npuq_fail_nomem();
	for (size_t i = 0; i < file->count; i++)
		file->operators[i] = (struct npuq_dump){ file->archive->members[i].name, "" };
	return 0;
}

int npuq_run_file_open(struct npuq_run_file *file)
{
	int ret = npuq_file_map(file->path, &file->bytes);

	if (ret)
		return ret;
	ret = file->content == NPUQ_HOLDS_NPZ ? open_npz(file) : open_statistics(file);
	if (!ret)
		return 0;
	file->count = 0;
	return npuq_fail_in(ret, file->path);
}

void npuq_run_file_close(struct npuq_run_file *file)
{
	npuq_npz_close(file->archive);
	npuq_file_unmap(&file->bytes);
	free(file->recorded);
	npuq_arena_free(&file->arena);
}

int npuq_run_file_read(const struct npuq_run_file *file, size_t index,
		       const struct npuq_name_fields *name, struct npuq_reader **out)
{
	struct npuq_reader *reader = npuq_reader_new();
	struct npuq_npz_array *array;
	int ret = 0;

	if (!reader)
		return npuq_fail_nomem();
	if (file->archive) {
		array = arena_new(&reader->arena, struct npuq_npz_array, 1);
		ret = array ? npuq_npz_read(file->archive, index, &reader->arena, array) : -ENOMEM;
		if (!ret)
			ret = npuq_reader_take_array(reader, &array->npy.tensor, name);
		reader->dump.op_name = name->op_name;
		reader->dump.op_type = name->op_type;
	} else {
		reader->dump = file->operators[index];
	}
	if (ret) {
		npuq_dump_close(&reader->dump);
		return npuq_fail_in(ret, file->path);
	}
	*out = reader;
	return 0;
}
