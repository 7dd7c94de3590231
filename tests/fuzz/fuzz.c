// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fuzz.h"
#include "queue/message_helpers.h"
#include "tensor/contents.h"
#include "model/dbg_helpers.h"

size_t inputs_accepted;

FILE *sink(void)
{
	static FILE *file;

	if (!file)
		file = fopen("/dev/null", "we");
	require(file);
	return file;
}

const char *path_with(struct input_file *file, const uint8_t *data, size_t size)
{
	if (!file->path) {
		file->fd = must(memfd_create("input", MFD_CLOEXEC));
		file->path = scratch_path(file->name);
		must(symlink(textf("/proc/self/fd/%d", file->fd), file->path));
	}
	require(pwrite(file->fd, data, size, 0) == (ssize_t)size && !ftruncate(file->fd, size));
	return file->path;
}

void use_dbg(struct npuq_dbg *dbg)
{
	struct npuq_binding *binding;
	struct npuq_dbg_op *op;
	struct npuq_dbg *again;
	uint32_t found[4];

	if (!dbg)
		return;
	inputs_accepted++;
	for (uint32_t index = 0; index < npuq_dbg_op_count(dbg); index++) {
		must(npuq_dbg_op_read(dbg, index, &op));
		require(npuq_dbg_find_task(dbg, op->stream_id, op->task_id) <= index);
		npuq_dbg_op_free(op);
	}
	npuq_dbg_find_name(dbg, "op", found, 4);
	npuq_dbg_find_original(dbg, "op", found, 4);
	npuq_dbg_print_json(dbg, NULL, 0, sink());
	must(npuq_binding_create(dbg, &binding));
	npuq_binding_bind_file_ids(binding);
	npuq_binding_destroy(binding);
	/* Whatever is generated must also be readable. */
	must(npuq_dbg_open_bytes(npuq_dbg_bytes(dbg), &again));
	npuq_dbg_close(again);
	npuq_dbg_close(dbg);
}

void use_config(const struct npuq_dump_config *config)
{
	const struct npuq_dump_selection *selection;
	static struct npuq_dbg *dbg;

	if (!config)
		return;
	inputs_accepted++;
	if (!dbg)
		dbg = random_dbg(1, 8);
	for (const char *const *note = config->notes; *note; note++)
		fputs(*note, sink());
	npuq_dump_config_has_step(config, 5);
	if (!npuq_dump_select(config, dbg, "net", &selection))
		npuq_dump_selection_free(selection);
	npuq_dump_config_free(config);
}

void use_tensor(const struct npuq_tensor *tensor)
{
	struct npuq_metrics metrics;
	struct npuq_stats stats;
	uint64_t bins[4];
	double low, high;
	bool nonfinite;

	npuq_tensor_has_nonfinite(tensor, &nonfinite);
	for (enum npuq_order order = NPUQ_ORDER_ORIGINAL; order <= NPUQ_ORDER_DEVICE; order++) {
		npuq_tensor_stats(tensor, order, &stats);
		npuq_tensor_histogram(tensor, order, bins, 4, &low, &high);
		npuq_tensor_compare(tensor, tensor, order, &metrics, NULL);
	}
}

struct npuq_bytes sample_message_bytes(void)
{
	struct npuq_message_tensor tensors[SAMPLE_TENSORS];
	const struct npuq_contents_draft draft = { tensors, SAMPLE_TENSORS,
						   NPUQ_TEXT(SAMPLE_META) };
	static uint8_t bytes[512];
	uint64_t size;

	memcpy(tensors, sample_tensors, sizeof(tensors));
	require(!npuq_contents_measure(&draft, &size) && size <= sizeof(bytes));
	npuq_contents_write(&draft, bytes);
	return (struct npuq_bytes){ bytes, size };
}
