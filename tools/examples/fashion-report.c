// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Collects the results and the records, and checks that together they account for every image. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "fashion.h"

#define MAX_IMAGES 10000

static bool accounted_for[MAX_IMAGES];

/* The first queue numbered the images from 1. */
static size_t account_for(uint64_t transaction_id)
{
	if (!transaction_id || transaction_id > MAX_IMAGES || accounted_for[transaction_id - 1])
		errx(1, "image %" PRIu64 " was not expected", transaction_id);
	accounted_for[transaction_id - 1] = true;
	return transaction_id - 1;
}

static int count_results(struct npuq_group *group, const char *dataset)
{
	gzFile file = open_data(dataset, "t10k", true);
	struct npuq_flow flow = {}, first = {};
	static uint8_t labels[MAX_IMAGES];
	int delivered = 0, correct = 0;
	struct npuq_queue *results;
	struct npuq_mbuf *mbuf;

	if (!gzfread(labels, sizeof(labels), 1, file))
		errx(1, "the data set has too few labels");
	gzclose(file);
	must(npuq_queue_open(group, "results", NULL, &results));
	for (must(npuq_dequeue(results, 0, &mbuf)); !is_last(mbuf);
	     must(npuq_dequeue(results, 0, &mbuf))) {
		correct += *(int32_t *)npuq_mbuf_data(mbuf) ==
			   labels[account_for(npuq_flow_transaction_id(mbuf))];
		must(npuq_flow_get(mbuf, &flow));
		if (!delivered++)
			first = flow;
		npuq_mbuf_free(mbuf);
	}
	npuq_mbuf_free(mbuf);
	npuq_queue_close(results);
	printf("accuracy: %.2f%%\n", 100.0 * correct / delivered);
	printf("rate: %.0f images/s on the CPU, the restart included\n",
	       1e9 * delivered / (double)(flow.end_time - first.start_time));
	return delivered;
}

static void check_dump(const char *path, const char *dataset)
{
	static const char label[] = "transaction id: ";
	gzFile images = open_data(dataset, "t10k", false);
	const struct npuq_tensor *input;
	struct npuq_dump *dump;
	float expected[PIXELS];
	uint8_t raw[PIXELS];
	const char *id;
	size_t index;

	must(npuq_dump_open(path, &dump));
	id = strstr(dump->dfx_message, label);
	index = account_for(id ? strtoull(id + strlen(label), NULL, 10) : 0);
	if (gzseek(images, (long)(index * PIXELS), SEEK_CUR) < 0 ||
	    !gzfread(raw, PIXELS, 1, images))
		errx(1, "the data set has too few images");
	gzclose(images);
	normalise(raw, expected);
	input = &dump->tensors[0].tensor;
	if (dump->tensors[0].mark != NPUQ_DUMP_INTACT || input->size != sizeof(expected) ||
	    memcmp(input->data, (const uint8_t *)expected, sizeof(expected)))
		errx(1, "the dump's input is not image %zu", index + 1);
	printf("input 0 of '%s' in the dump equals normalised image %zu, byte for byte\n",
	       *dump->op_name ? dump->op_name : "an unnamed operator", index + 1);
	npuq_dump_close(dump);
}

/* A stage that has an exception level set writes the records itself, into the same folder. */
static int check_dumps(struct npuq_group *group, const char *folder, const char *dataset)
{
	const struct npuq_collect_opts opts = { sizeof(opts), folder };
	struct npuq_dump_tree *tree;
	char path[4096];
	int ret, count;

	while ((ret = npuq_collect(group, &opts, 0, NULL)) != -EAGAIN)
		must(ret);
	snprintf(path, sizeof(path), "%s/extra-info", folder);
	must(npuq_dump_tree_open(path, NULL, &tree));
	for (count = 0; count < (int)npuq_dump_tree_count(tree); count++)
		check_dump(npuq_dump_tree_entry(tree, count)->path, dataset);
	npuq_dump_tree_close(tree);
	return count;
}

int main(int argc, char **argv)
{
	struct npuq_status *status;
	struct npuq_group *group;
	int delivered, captured, sent;
	uint64_t left;

	if (argc != 4)
		errx(2, "usage: fashion-report DATASET COUNT FOLDER");
	sent = (int)strtol(argv[2], NULL, 10);
	must(npuq_group_open(NULL, NULL, &group));
	delivered = count_results(group, argv[1]);
	captured = check_dumps(group, argv[3], argv[1]);

	must(npuq_group_status(group, &status));
	left = status->mbufs_in_use;
	printf("delivered %d + captured %d %s sent %d; %" PRIu64 " mbufs left; %s back end\n",
	       delivered, captured, delivered + captured == sent ? "=" : "!=", sent, left,
	       status->backend);
	npuq_status_free(status);
	npuq_group_close(group);
	return delivered + captured != sent || left;
}
