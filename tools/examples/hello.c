// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Sends its argument as a message, or with no argument, receives one and prints it.
 *
 *	cc -o hello hello.c $(pkg-config --cflags --libs npuq)
 *	./hello 'good morning' && ./hello
 */
#include <err.h>
#include <stdio.h>
#include <string.h>

#include <npuq.h>

static void must(int result)
{
	if (result < 0)
		errx(1, "%s", npuq_last_error());
}

int main(int argc, char **argv)
{
	struct npuq_group *group;
	struct npuq_queue *queue;
	struct npuq_mbuf *mbuf;

	must(npuq_group_open(NULL, NULL, &group));
	must(npuq_queue_open(group, "hello", NULL, &queue));
	if (argc > 1) {
		must(npuq_mbuf_alloc(group, strlen(argv[1]), NPUQ_FOREVER, &mbuf));
		memcpy(npuq_mbuf_data(mbuf), argv[1], npuq_mbuf_length(mbuf));
		must(npuq_enqueue(queue, mbuf, NPUQ_FOREVER));
	} else {
		must(npuq_dequeue(queue, NPUQ_FOREVER, &mbuf));
		fwrite(npuq_mbuf_data(mbuf), 1, npuq_mbuf_length(mbuf), stdout);
		putchar('\n');
		npuq_mbuf_free(mbuf);
	}
	npuq_queue_close(queue);
	npuq_group_close(group);
	return 0;
}
