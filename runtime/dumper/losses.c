// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <inttypes.h>
#include <sys/random.h>

#include "common/file.h"
#include "dumper/losses.h"

struct npuq_losses *npuq_losses_keep(const struct npuq_config *config,
				     const struct npuq_loss_counts *counts)
{
	struct npuq_losses *losses;
	struct npuq_block *block;

	if (npuq_block_create(sizeof(*losses), true, &block))
		return NULL;
	losses = container_of(block, struct npuq_losses, block);
	block->file->outlives_exit = true;
	losses->counts = *counts;
	losses->path_length = strlen(config->absolute_path);
	snprintf(losses->root, sizeof(losses->root), "%s", config->public.root);
	npuq_block_set_content(block, NPUQ_BLOCK_LOSSES);
	return losses;
}

void npuq_losses_forget(struct npuq_losses *losses)
{
	if (losses)
		npuq_block_destroy(&losses->block);
}

void npuq_losses_add(struct npuq_loss_counts *counts, enum npuq_loss why, uint64_t step)
{
	counts->first_step = counts->tag ? npuq_min(counts->first_step, step) : step;
	counts->last_step = npuq_max(counts->last_step, step);
	counts->lost[why]++;
	while (!counts->tag)
		if (getrandom(&counts->tag, sizeof(counts->tag), GRND_NONBLOCK) < 0)
			counts->tag = 1;
}

int npuq_losses_write(const struct npuq_loss_counts *counts, const char *root, uint32_t pid)
{
	const struct npuq_file_attempt attempt = { (uint64_t)pid << 32 | counts->tag, true };
	char path[PATH_MAX + 48], text[256];
	struct npuq_file *file;
	int ret;

	snprintf(path, sizeof(path), "%s/dropped.%u.%08x.json", root, pid, counts->tag);
	snprintf(text, sizeof(text),
		 "{\"behind\": %" PRIu64 ", \"over_budget\": %" PRIu64 ", \"failed\": %" PRIu64
		 ", \"first_step\": %" PRIu64 ", \"last_step\": %" PRIu64 "}\n",
		 counts->lost[NPUQ_LOST_BEHIND], counts->lost[NPUQ_LOST_OVER_BUDGET],
		 counts->lost[NPUQ_LOST_FAILED], counts->first_step, counts->last_step);
	ret = npuq_make_folders(root);
	if (!ret)
		ret = npuq_file_begin(path, NPUQ_FILE_REPLACE | NPUQ_FILE_PRIVATE, &attempt, &file);
	if (ret)
		return ret;
	npuq_file_write(file, text, strlen(text));
	return npuq_file_commit(file);
}
