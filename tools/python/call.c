// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Clients and their calls. */
#include "core.h"

/* The replies that a member keeps in the group take up to this fraction of it. */
#define REPLIES_DIVISOR 8
/* A group has an mbuf for each so many bytes. */
#define LEAST_REPLY_SIZE 4096

static void release_client(struct handle *handle)
{
	npuq_client_close(handle->client);
}

static void release_call(struct handle *handle)
{
	npuq_call_close(handle->call);
}

static const struct handle_kind client_kind = { "client", release_client };
static const struct handle_kind call_kind = { "call", release_call };

static PyObject *open_client(PyObject *module, PyObject *args)
{
	struct handle *group, *client;
	struct npuq_status *status;
	const char *name;

	if (!PyArg_ParseTuple(args, "O&s", to_group, &group, &name))
		return NULL;
	if (!group->reply_room) {
		if (raise_if_failed(npuq_group_status(group->group, &status)))
			return NULL;
		group->reply_room = status->size / REPLIES_DIVISOR;
		npuq_status_free(status);
	}
	client = new_handle(&client_kind, group);
	if (!client)
		return NULL;
	return handle_or_error(client, npuq_client_open(group->group, name, &client->client));
}

struct calling {
	/* On the client, or while it is submitted on the call. */
	struct wait wait;
	struct npuq_call_opts opts;
	struct npuq_call *call;
	/* Null, or what came in place of a reply. */
	struct npuq_failure *failure;
	struct npuq_failure *room_for_failure;
};

static int try_open(struct wait *wait, int64_t timeout_ns)
{
	struct calling *calling = (struct calling *)wait;

	return npuq_call_open(wait->handle->client, &calling->opts, timeout_ns, &calling->call);
}

static int try_send(struct wait *wait, int64_t timeout_ns)
{
	return npuq_call_send(((struct calling *)wait)->call, wait->mbuf, timeout_ns);
}

static int try_outcome(struct wait *wait, int64_t timeout_ns)
{
	struct calling *calling = (struct calling *)wait;
	int ret = npuq_call_wait(calling->call, timeout_ns, &wait->mbuf, calling->room_for_failure);

	if (ret != -EREMOTEIO)
		return ret;
	calling->failure = calling->room_for_failure;
	return 0;
}

/* Opens the call, whose turn comes before its request takes any room. */
static int prepare(struct calling *calling, struct outgoing *outgoing, PyObject *value,
		   PyObject *meta)
{
	struct wait *wait = &calling->wait;

	if (Py_IS_TYPE(value, &message_type)) {
		if (run_wait(wait))
			return -1;
		return begin_outgoing(outgoing, wait->handle->parent, value, meta, &wait->left_ns);
	}
	*outgoing = (struct outgoing){ copy_value_after(wait, &calling->opts.size, value, meta) };
	return outgoing->mbuf ? 0 : -1;
}

static int send_request(struct calling *calling, struct outgoing *outgoing)
{
	calling->wait.call = try_send;
	calling->wait.mbuf = outgoing->mbuf;
	return end_outgoing(outgoing, !run_wait(&calling->wait));
}

/* A program that collects its replies in a list must not take the memory that the next ones need. */
static PyObject *new_reply(struct handle *client, struct npuq_mbuf *mbuf)
{
	struct handle *group = client->parent;
	size_t size = Py_MAX(npuq_mbuf_size(mbuf), LEAST_REPLY_SIZE);
	struct message *reply = (struct message *)new_message(group, mbuf);

	if (reply && group->replies_held + size <= group->reply_room &&
	    npuq_client_may_keep(client->client, mbuf)) {
		group->replies_held += size;
		reply->block->held_as_reply = size;
	} else if (reply && move_out_of_group(reply->block)) {
		Py_CLEAR(reply);
	}
	return (PyObject *)reply;
}

static PyObject *take_outcome(struct calling *calling)
{
	struct npuq_failure failure;
	PyObject *error;

	failure.struct_size = sizeof(failure);
	calling->room_for_failure = &failure;
	calling->wait.call = try_outcome;
	if (run_wait(&calling->wait))
		return NULL;
	if (!calling->failure)
		return new_reply(calling->wait.handle, calling->wait.mbuf);
	error = new_failure(&failure);
	if (error)
		PyErr_SetObject((PyObject *)Py_TYPE(error), error);
	Py_XDECREF(error);
	return NULL;
}

/* Of a client, a value, metadata and a timeout. */
static PyObject *call(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
	struct calling calling = { { try_open }, { sizeof(calling.opts) } };
	struct outgoing outgoing;
	PyObject *reply = NULL;

	if (!start_wait(&calling.wait, &client_kind, args, count, 4) &&
	    !prepare(&calling, &outgoing, args[1], args[2]) && !send_request(&calling, &outgoing))
		reply = take_outcome(&calling);
	npuq_call_close(calling.call);
	return reply;
}

/* A call that is yet to be submitted. Closing and dropping it cancels it. */
static PyObject *new_call(PyObject *module, PyObject *object)
{
	struct handle *client = as_handle(object, &client_kind);

	return client ? (PyObject *)new_handle(&call_kind, client) : NULL;
}

/* Of such a call, a value, metadata, a tag and a timeout. After a failure it may be tried again. */
static PyObject *submit(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
	struct calling calling = { { try_open }, { sizeof(calling.opts) } };
	struct outgoing outgoing;
	struct handle *handle;
	int ret;

	if (start_wait(&calling.wait, &call_kind, args, count, 5) ||
	    !to_u64(args[3], &calling.opts.tag))
		return NULL;
	handle = calling.wait.handle;
	calling.wait.handle = handle->parent;
	ret = prepare(&calling, &outgoing, args[1], args[2]);
	handle->call = calling.call;
	/* From here on, closing the call ends the wait. */
	calling.wait.handle = handle;
	if (!ret && !as_handle(args[0], &call_kind))
		ret = end_outgoing(&outgoing, false);
	if (!ret && !send_request(&calling, &outgoing))
		Py_RETURN_NONE;
	handle->call = NULL;
	npuq_call_close(calling.call);
	return NULL;
}

/* The tag of a call that has an outcome, or 0. */
static PyObject *next_outcome(PyObject *module, PyObject *object)
{
	struct handle *client = as_handle(object, &client_kind);
	uint64_t tag = 0;
	int ret = client ? npuq_client_next(client->client, 0, &tag) : 0;

	if (!client || (ret != -EAGAIN && raise_if_failed(ret)))
		return NULL;
	return PyLong_FromUnsignedLongLong(tag);
}

static PyObject *outcome(PyObject *module, PyObject *object)
{
	struct handle *handle = as_handle(object, &call_kind);

	if (!handle)
		return NULL;
	if (!handle->call)
		return raise_closed("call");
	return take_outcome(
		&(struct calling){ { .handle = handle->parent }, .call = handle->call });
}

static PyObject *client_fd(PyObject *module, PyObject *object)
{
	struct handle *client = as_handle(object, &client_kind);

	return client ? fd_or_error(npuq_client_fd(client->client)) : NULL;
}

static PyMethodDef functions[] = {
	{ "open_client", open_client, METH_VARARGS },
	{ "call", METHOD(call), METH_FASTCALL },
	{ "new_call", new_call, METH_O },
	{ "submit", METHOD(submit), METH_FASTCALL },
	{ "next_outcome", next_outcome, METH_O },
	{ "outcome", outcome, METH_O },
	{ "client_fd", client_fd, METH_O },
	{},
};

MODULE_PART(.functions = functions);
