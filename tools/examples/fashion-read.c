// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The first stage: unpacks each test image straight into an mbuf, and sends it. */
#include <stdlib.h>

#include "fashion.h"

int main(int argc, char **argv)
{
	struct npuq_group *group;
	struct npuq_queue *output;
	struct npuq_mbuf *mbuf;
	gzFile images;
	long left;

	if (argc != 3)
		errx(2, "usage: fashion-read DATASET COUNT");
	images = open_data(argv[1], "t10k", false);
	must(npuq_group_open(NULL, NULL, &group));
	must(npuq_queue_open(group, "raw", NULL, &output));

	for (left = strtol(argv[2], NULL, 10); left > 0; left--) {
		must(npuq_mbuf_alloc(group, PIXELS, NPUQ_FOREVER, &mbuf));
		if (!gzfread(npuq_mbuf_data(mbuf), PIXELS, 1, images))
			errx(1, "the data set has too few images");
		must(npuq_flow_set_tensor(mbuf, &raw_image));
		must(npuq_flow_set(mbuf, &(struct npuq_flow){ .start_time = now_ns() }));
		must(npuq_enqueue(output, mbuf, NPUQ_FOREVER));
	}
	must(npuq_mbuf_alloc(group, 0, NPUQ_FOREVER, &mbuf));
	must(npuq_flow_set(mbuf, &(struct npuq_flow){ .flags = NPUQ_FLOW_EOS, .null_data = true }));
	must(npuq_enqueue(output, mbuf, NPUQ_FOREVER));

	npuq_queue_close(output);
	npuq_group_close(group);
	gzclose(images);
	return 0;
}
