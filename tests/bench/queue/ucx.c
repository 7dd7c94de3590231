// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* UCX's active messages over shared memory, in its single-threaded mode. */
#include <stdlib.h>
#include <ucp/api/ucp.h>

#include "play.h"

#define ADDRESS_SIZE 4096
/* The default of 64 streams more slowly; beyond this, little changes. */
#define FIFO_SIZE "4096"
/* More than one call to ucp_worker_progress() can deliver. */
#define INBOX_SIZE 4096

static char (*addresses)[ADDRESS_SIZE];
static ucp_worker_h worker;
static ucp_ep_h endpoint;
static uint64_t inbox[INBOX_SIZE], delivered, taken;

static void must(ucs_status_t status)
{
	if (status != UCS_OK)
		errx(1, "UCX: %s", ucs_status_string(status));
}

static void prepare(const struct job *job)
{
	addresses = shared_memory(SIDES * sizeof(*addresses));
	setenv("UCX_TLS", "posix", 1);
	setenv("UCX_POSIX_FIFO_SIZE", FIFO_SIZE, 1);
}

static ucs_status_t deliver(void *job, const void *header, size_t header_length, void *payload,
			    size_t length, const ucp_am_recv_param_t *param)
{
	inbox[delivered++ % INBOX_SIZE] = read_payload(job, payload);
	return UCS_OK;
}

INLINE void send_message(const struct job *job, uint64_t number)
{
	static const ucp_request_param_t defaults;
	char payload[SMALL_SIZE];
	ucs_status_ptr_t request;
	ucs_status_t status;

	write_payload(job, payload, number);
	request = ucp_am_send_nbx(endpoint, 0, NULL, 0, payload, sizeof(payload), &defaults);
	if (!UCS_PTR_IS_PTR(request)) {
		must(UCS_PTR_STATUS(request));
		return;
	}
	while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS) {
		back_off(job);
		ucp_worker_progress(worker);
	}
	must(status);
	ucp_request_free(request);
}

INLINE uint64_t receive_message(const struct job *job)
{
	while (taken == delivered)
		if (!ucp_worker_progress(worker))
			back_off(job);
	return inbox[taken++ % INBOX_SIZE];
}

static void create_worker(const struct job *job)
{
	const ucp_params_t context_params = {
		.field_mask = UCP_PARAM_FIELD_FEATURES,
		.features = UCP_FEATURE_AM,
	};
	const ucp_worker_params_t worker_params = {
		.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
		.thread_mode = UCS_THREAD_MODE_SINGLE,
	};
	const ucp_am_handler_param_t handler = {
		.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB |
			      UCP_AM_HANDLER_PARAM_FIELD_ARG,
		.cb = deliver,
		.arg = (void *)job,
	};
	ucp_context_h context;

	must(ucp_init(&context_params, NULL, &context));
	must(ucp_worker_create(context, &worker_params, &worker));
	must(ucp_worker_set_am_recv_handler(worker, &handler));
}

static double run(const struct job *job, enum side side)
{
	const ucp_ep_params_t other_side = {
		.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
		.address = (const ucp_address_t *)addresses[!side],
	};
	ucp_address_t *address;
	size_t length;

	create_worker(job);
	must(ucp_worker_get_address(worker, &address, &length));
	if (length > ADDRESS_SIZE)
		errx(1, "UCX: an address of %zu bytes", length);
	memcpy(addresses[side], address, length);
	meet();
	must(ucp_ep_create(worker, &other_side, &endpoint));
	return play(job, side, send_message, receive_message);
}

const struct transport ucx_transport = { prepare, run };
