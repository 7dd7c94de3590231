// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Answers mean-client with the mean of its numbers. Start any number of these, and kill any of them.
 *
 *	./mean-worker & ./mean-client 1 2 6
 */
#include <err.h>
#include <errno.h>

#include <npuq.h>

#define MAX_BATCH 8

static int must(int result)
{
	if (result < 0)
		errx(1, "%s", npuq_last_error());
	return result;
}

static struct npuq_mbuf *mean_of(struct npuq_group *group, const struct npuq_message_tensor *values)
{
	struct npuq_message_tensor mean = { "mean", { NPUQ_DT_DOUBLE, NPUQ_FORMAT_ND } };
	size_t count = values->size / sizeof(double);
	struct npuq_mbuf *result;
	double sum = 0;

	for (size_t i = 0; i < count; i++)
		sum += ((const double *)values->data)[i];
	must(npuq_message_alloc(group, &mean, 1, NULL, NPUQ_FOREVER, &result));
	*(double *)mean.data = sum / (double)count;
	return result;
}

static void answer(struct npuq_group *group, struct npuq_queue *queue, struct npuq_mbuf *leased)
{
	const struct npuq_message_tensor *values = NULL;
	struct npuq_message *request = NULL;

	if (!npuq_message_open(leased, &request))
		values = npuq_message_find(request, "values");
	if (values && values->desc.dtype == NPUQ_DT_DOUBLE && values->size)
		must(npuq_lease_finish(queue, leased, mean_of(group, values), NULL, NPUQ_FOREVER));
	else
		must(npuq_lease_fail(queue, leased, "a mean needs 'values': at least one double"));
	npuq_message_close(request);
}

int main(void)
{
	struct npuq_mbuf *batch[MAX_BATCH];
	struct npuq_group *group;
	struct npuq_queue *queue;
	int count;

	must(npuq_group_open(NULL, NULL, &group));
	must(npuq_queue_open(group, "mean", NULL, &queue));
	/* Until someone sends an end of stream. */
	while ((count = npuq_lease_batch(queue, NPUQ_FOREVER, 0, batch, MAX_BATCH)) != -ESHUTDOWN)
		for (int i = 0; i < must(count); i++)
			answer(group, queue, batch[i]);
	npuq_queue_close(queue);
	npuq_group_close(group);
	return 0;
}
