// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Asks a mean-worker for the mean of its arguments. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include <npuq.h>

#define TIMEOUT_NS 30000000000

static int ask(struct npuq_group *group, struct npuq_client *client, int count, char **numbers)
{
	struct npuq_message_tensor values = {
		"values", { NPUQ_DT_DOUBLE, NPUQ_FORMAT_ND, { 1, { count } } }
	};
	struct npuq_mbuf *request, *reply;
	int ret = npuq_message_alloc(group, &values, 1, NULL, TIMEOUT_NS, &request);

	if (ret)
		return ret;
	for (int i = 0; i < count; i++)
		((double *)values.data)[i] = strtod(numbers[i], NULL);
	ret = npuq_call(client, request, TIMEOUT_NS, &reply, NULL);
	if (ret)
		return ret;
	/* A message's first tensor is at the start of its data. */
	printf("%g\n", *(const double *)npuq_mbuf_data(reply));
	npuq_mbuf_free(reply);
	return 0;
}

int main(int argc, char **argv)
{
	struct npuq_client *client = NULL;
	struct npuq_group *group = NULL;
	int ret = npuq_group_open(NULL, NULL, &group);

	if (!ret)
		ret = npuq_client_open(group, "mean", &client);
	if (!ret)
		ret = ask(group, client, argc - 1, argv + 1);
	if (ret)
		warnx("%s", npuq_last_error());
	npuq_client_close(client);
	npuq_group_close(group);
	return ret ? EXIT_FAILURE : EXIT_SUCCESS;
}
