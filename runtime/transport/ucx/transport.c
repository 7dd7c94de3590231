// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * A stream on UCX. The ends swap their workers' addresses over TCP, which then only tells when the
 * peer has gone. Each piece is one tagged message, so a large one can go straight into an mbuf.
 * Each stream has its own worker, because destroying that is the one sure way to cancel transfers.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucp/api/ucp.h>
#include <ucs/debug/log_def.h>

#include "common/util.h"
#include "transport/preamble.h"
#include "transport/ucx.h"
#include "transport/ucx/devices.h"

#define MAX_ADDRESS 8192
#define MAX_MESSAGE (4 << 20)
#define TAG 0
#define SHARED_MEMORY_SETTING "MM_ERROR_HANDLING"

struct greeting {
	struct npuq_preamble preamble;
	uint64_t address_size;
	uint8_t address[MAX_ADDRESS];
};

#define GREETING_START offsetof(struct greeting, address)
#define PREAMBLE_SIZE sizeof(struct npuq_preamble)

struct connection {
	struct npuq_stream stream;
	struct npuq_stream *lower;
	int socket;
	struct greeting ours, theirs;
	size_t heard;
	struct iovec piece;
	uint8_t stray_byte;

	ucp_context_h context;
	ucp_worker_h worker;
	int worker_fd;
	ucp_ep_h peer;

	/* Messages that UCX has not finished sending, and the bytes of all that it was given. */
	void *sends[NPUQ_MAX_PIECES];
	unsigned int send_count;
	size_t sending;

	void *receive;
	size_t receiving;
	/* For a message that the posted receive cannot hold; the rest of it waits here. */
	uint8_t *spill;
	bool spilling;
	size_t spill_start, spill_end;
};

static npuq_log_fn log_notice;

static struct connection *connection_of(struct npuq_stream *stream)
{
	return container_of(stream, struct connection, stream);
}

static bool failed(struct connection *connection, ucs_status_t status)
{
	if (status != UCS_OK)
		npuq_stream_fail(&connection->stream, -EIO, ucs_status_string(status));
	return status != UCS_OK;
}

static void peer_failed(void *stream, ucp_ep_h peer, ucs_status_t status)
{
	npuq_stream_fail(stream, -ECONNRESET, "UCX has lost the peer");
}

static ucs_status_t create_context(struct connection *connection, const char *devices)
{
	const ucp_params_t params = {
		.field_mask = UCP_PARAM_FIELD_FEATURES,
		.features = UCP_FEATURE_TAG | UCP_FEATURE_WAKEUP,
	};
	ucp_config_t *config;
	ucs_status_t status = ucp_config_read(NULL, NULL, &config);

	if (status != UCS_OK)
		return status;
	status = ucp_config_modify(config, "NET_DEVICES", devices);
	/* Without it, UCX will not use shared memory for a peer that may die. */
	if (!status)
		status = ucp_config_modify(config, SHARED_MEMORY_SETTING, "y");
	if (!status)
		status = ucp_init(&params, config, &connection->context);
	ucp_config_release(config);
	return status;
}

static ucs_status_t create_worker(struct connection *connection)
{
	const ucp_worker_params_t params = {
		.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
		.thread_mode = UCS_THREAD_MODE_SERIALIZED,
	};
	ucs_status_t status = ucp_worker_create(connection->context, &params, &connection->worker);

	if (!status)
		status = ucp_worker_get_efd(connection->worker, &connection->worker_fd);
	if (!status && npuq_loop_watch(connection->stream.loop, EPOLL_CTL_ADD,
				       connection->worker_fd, EPOLLIN, NULL))
		return UCS_ERR_NO_RESOURCE;
	return status;
}

/* Sends the bytes of our greeting from @start to @end. */
static void greet(struct connection *connection, size_t start, size_t end)
{
	connection->piece = (struct iovec){ (uint8_t *)&connection->ours + start, end - start };
	npuq_stream_post_send(connection->lower, &connection->piece, 1);
}

/* Makes the worker, and sends its address. */
static void start(struct connection *connection)
{
	char devices[NPUQ_DEVICES_SIZE];
	ucp_address_t *address;
	size_t size;

	if (!npuq_devices_of(connection->socket, devices)) {
		npuq_stream_fail(&connection->stream, -ENODEV, "no device has this end's address");
		return;
	}
	if (failed(connection, create_context(connection, devices)) ||
	    failed(connection, create_worker(connection)) ||
	    failed(connection, ucp_worker_get_address(connection->worker, &address, &size)))
		return;
	if (!failed(connection, size > MAX_ADDRESS ? UCS_ERR_EXCEEDS_LIMIT : UCS_OK)) {
		memcpy(connection->ours.address, address, size);
		connection->ours.address_size = size;
		greet(connection, PREAMBLE_SIZE, GREETING_START + size);
	}
	ucp_worker_release_address(connection->worker, address);
}

static void connect_to_peer(struct connection *connection)
{
	const ucp_ep_params_t params = {
		.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLER |
			      UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE,
		.address = (const ucp_address_t *)connection->theirs.address,
		.err_mode = UCP_ERR_HANDLING_MODE_PEER,
		.err_handler = { peer_failed, &connection->stream },
	};

	if (!failed(connection, ucp_ep_create(connection->worker, &params, &connection->peer)))
		connection->stream.loop->moved = true;
}

static const char *fault_in(const struct greeting *greeting, size_t size)
{
	if (size >= PREAMBLE_SIZE && greeting->preamble.magic != NPUQ_UCX_MAGIC)
		return "wrong transport: the peer does not use ucx://";
	if (size >= PREAMBLE_SIZE && greeting->preamble.version != NPUQ_WIRE_VERSION)
		return "wrong version: the peer speaks another";
	if (size >= GREETING_START &&
	    (!greeting->address_size || greeting->address_size > MAX_ADDRESS))
		return "the peer's UCX address has an impossible size";
	return NULL;
}

/* A worker is costly, so neither end makes one until the other has shown itself. */
static void shake_hands(struct connection *connection)
{
	struct npuq_stream *lower = connection->lower;
	size_t wanted = GREETING_START;
	const char *fault;

	connection->heard += npuq_stream_take(lower);
	fault = fault_in(&connection->theirs, connection->heard);
	if (fault) {
		npuq_stream_fail(&connection->stream, -EPROTONOSUPPORT, fault);
		return;
	}
	if (connection->heard >= PREAMBLE_SIZE && !connection->worker && !lower->out_count)
		start(connection);
	if (connection->heard >= GREETING_START)
		wanted += connection->theirs.address_size;
	if (connection->heard == wanted && connection->worker && !connection->stream.error)
		connect_to_peer(connection);
	else if (connection->heard < wanted && !lower->in_count)
		npuq_stream_post_receive(lower, (uint8_t *)&connection->theirs + connection->heard,
					 wanted - connection->heard);
}

/* Whether *@request is over, in which case it is freed. */
static bool is_over(struct connection *connection, void **request)
{
	ucs_status_t status = UCS_PTR_IS_PTR(*request) ? ucp_request_check_status(*request) :
							 UCS_PTR_STATUS(*request);

	if (status == UCS_INPROGRESS)
		return false;
	if (UCS_PTR_IS_PTR(*request))
		ucp_request_free(*request);
	*request = NULL;
	failed(connection, status);
	return true;
}

static void start_sends(struct connection *connection)
{
	static const ucp_request_param_t defaults;
	struct npuq_stream *stream = &connection->stream;

	for (unsigned int i = 0; i < stream->out_count; i++) {
		for (size_t at = 0, size; at < stream->out[i].iov_len; at += size) {
			if (connection->send_count == ARRAY_SIZE(connection->sends))
				return;
			size = stream->out[i].iov_len - at;
			size = size < MAX_MESSAGE ? size : MAX_MESSAGE;
			connection->sends[connection->send_count++] =
				ucp_tag_send_nbx(connection->peer,
						 (char *)stream->out[i].iov_base + at, size, TAG,
						 &defaults);
			connection->sending += size;
		}
	}
}

static void send_posted(struct connection *connection)
{
	if (!connection->sending)
		start_sends(connection);
	while (connection->send_count &&
	       is_over(connection, &connection->sends[connection->send_count - 1]))
		connection->send_count--;
	if (connection->sending && !connection->send_count) {
		npuq_stream_sent(&connection->stream, connection->sending);
		connection->sending = 0;
	}
}

static void start_receive(struct connection *connection)
{
	static const ucp_request_param_t defaults;
	const struct iovec *to = &connection->stream.in[0];
	ucp_tag_message_h message;
	ucp_tag_recv_info_t info;

	message = ucp_tag_probe_nb(connection->worker, TAG, 0, true, &info);
	if (!message)
		return;
	/* UCX fails the receive of a longer one. */
	connection->receiving = info.length < MAX_MESSAGE ? info.length : MAX_MESSAGE;
	connection->spilling = connection->receiving > to->iov_len;
	connection->receive =
		ucp_tag_msg_recv_nbx(connection->worker,
				     connection->spilling ? connection->spill : to->iov_base,
				     connection->receiving, message, &defaults);
	failed(connection, info.length ? UCS_OK : UCS_ERR_INVALID_PARAM);
}

static void receive_posted(struct connection *connection)
{
	struct npuq_stream *stream = &connection->stream;
	size_t size;

	if (!connection->receiving && connection->spill_start == connection->spill_end)
		start_receive(connection);
	if (connection->receiving && is_over(connection, &connection->receive) && !stream->error) {
		if (!connection->spilling)
			npuq_stream_received(stream, connection->receiving);
		connection->spill_start = 0;
		connection->spill_end = connection->spilling ? connection->receiving : 0;
		connection->receiving = 0;
	}
	stream->filling = connection->receiving && !connection->spilling;
	size = connection->spill_end - connection->spill_start;
	if (size) {
		size = size < stream->in[0].iov_len ? size : stream->in[0].iov_len;
		memcpy(stream->in[0].iov_base, connection->spill + connection->spill_start, size);
		connection->spill_start += size;
		npuq_stream_received(stream, size);
	}
}

static void transfer(struct connection *connection)
{
	struct npuq_stream *stream = &connection->stream;
	struct npuq_loop *loop = stream->loop;

	send_posted(connection);
	if (ucp_worker_progress(connection->worker))
		loop->moved = true;
	if (stream->in_count)
		receive_posted(connection);
	if (loop->turn == NPUQ_TURN_BEFORE_SLEEP && !loop->moved &&
	    ucp_worker_arm(connection->worker) != UCS_OK)
		loop->moved = true;
	if (!connection->lower->in_count && !connection->lower->received)
		npuq_stream_post_receive(connection->lower, &connection->stray_byte, 1);
}

static void advance(struct npuq_stream *stream)
{
	struct connection *connection = connection_of(stream);
	struct npuq_stream *lower = connection->lower;

	if (!stream->error && !connection->peer)
		shake_hands(connection);
	if (!stream->error && connection->peer)
		transfer(connection);
	stream->hung_up = lower->hung_up;
	if (lower->error)
		npuq_stream_fail(stream, lower->error, lower->trouble);
}

static void release(void *request)
{
	if (UCS_PTR_IS_PTR(request))
		ucp_request_free(request);
}

static void destroy_worker(struct connection *connection)
{
	static const ucp_request_param_t at_once = {
		.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
		.flags = UCP_EP_CLOSE_FLAG_FORCE,
	};

	if (connection->peer) {
		if (!connection->stream.error)
			send_posted(connection);
		release(ucp_ep_close_nbx(connection->peer, &at_once));
		ucp_worker_progress(connection->worker);
	}
	while (connection->send_count)
		release(connection->sends[--connection->send_count]);
	release(connection->receive);
	npuq_loop_unwatch(connection->stream.loop, connection->worker_fd);
	ucp_worker_destroy(connection->worker);
}

static void close_connection(struct npuq_stream *stream)
{
	struct connection *connection = connection_of(stream);

	/* UCX does not survive a fork, so a child cannot even clean up. */
	if (connection->worker && !stream->loop->inherited)
		destroy_worker(connection);
	if (connection->context && !stream->loop->inherited)
		ucp_cleanup(connection->context);
	connection->lower->close(connection->lower);
	free(connection->spill);
	free(connection);
}

static int wrap(int fd, struct npuq_stream **stream)
{
	struct connection *connection = calloc(1, sizeof(*connection));
	uint8_t *spill = malloc(MAX_MESSAGE);

	if (!connection || !spill) {
		free(connection);
		free(spill);
		return -ENOMEM;
	}
	connection->stream = (struct npuq_stream){ advance, close_connection, (*stream)->loop };
	connection->lower = *stream;
	connection->socket = fd;
	connection->worker_fd = -1;
	connection->spill = spill;
	connection->ours.preamble = (struct npuq_preamble){ NPUQ_UCX_MAGIC, NPUQ_WIRE_VERSION };
	greet(connection, 0, PREAMBLE_SIZE);
	*stream = &connection->stream;
	return 0;
}

static __printf(6, 0) ucs_log_func_rc_t
	pass_on(const char *file, unsigned int line, const char *function, ucs_log_level_t level,
		const ucs_log_component_config_t *component, const char *format, va_list arguments)
{
	char message[512];

	vsnprintf(message, sizeof(message), format, arguments);
	/* UCX complains of a setting for a transport that is not in use. */
	if (!strstr(message, SHARED_MEMORY_SETTING))
		log_notice(level <= UCS_LOG_LEVEL_WARN ? NPUQ_LOG_WARNING : NPUQ_LOG_INFO, message);
	return UCS_LOG_FUNC_RC_STOP;
}

static void take_over_log(npuq_log_fn log)
{
	log_notice = log;
	ucs_log_push_handler(pass_on);
}

NPUQ_API const struct npuq_ucx_plugin npuq_ucx_plugin = { NPUQ_VERSION, take_over_log, wrap };
