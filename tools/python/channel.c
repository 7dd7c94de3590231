// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Endpoints and their channels. The package sees to it that one thread uses them at a time. */
#include "core.h"

static void release_endpoint(struct handle *handle)
{
	npuq_endpoint_close(handle->endpoint);
}

static int run_endpoint(struct handle *handle)
{
	return npuq_endpoint_run(handle->endpoint, NPUQ_FOREVER);
}

static void release_channel(struct handle *handle)
{
	npuq_channel_close(handle->channel);
}

static const struct handle_kind endpoint_kind = { "channel", release_endpoint, run_endpoint };
static const struct handle_kind channel_kind = { "channel", release_channel };

static PyObject *generate_key(PyObject *module, PyObject *args)
{
	char key[NPUQ_KEY_TEXT_SIZE];
	const char *path;

	if (!PyArg_ParseTuple(args, "y", &path) || raise_if_failed(npuq_key_generate(key)) ||
	    raise_if_failed(WITHOUT_GIL(
		    npuq_file_save(path, NPUQ_FILE_PRIVATE | NPUQ_FILE_SYNC, key, strlen(key)))))
		return NULL;
	Py_RETURN_NONE;
}

static PyObject *open_endpoint(PyObject *module, PyObject *args)
{
	struct npuq_endpoint_opts opts = { sizeof(opts) };
	struct handle *group, *endpoint;
	int64_t silence_ns;
	int plaintext;

	if (!PyArg_ParseTuple(args, "O&O&pO&O&", to_group, &group, to_path, &opts.key_file,
			      &plaintext, to_u32, &opts.rank, to_ns, &silence_ns))
		return NULL;
	opts.flags = plaintext ? NPUQ_PLAINTEXT : 0;
	opts.silence_ns = silence_ns ?: 1;
	endpoint = new_handle(&endpoint_kind, group);
	if (!endpoint)
		return NULL;
	return handle_or_error(endpoint, WITHOUT_GIL(npuq_endpoint_open(group->group, &opts,
									&endpoint->endpoint)));
}

static PyObject *open_channel(PyObject *module, PyObject *args)
{
	struct npuq_channel_opts opts = { sizeof(opts) };
	struct handle *endpoint, *channel;
	const char *queue, *url;
	PyObject *object;
	int sends;

	if (!PyArg_ParseTuple(args, "OpssO&O&O&zO&", &object, &sends, &queue, &url, to_u32,
			      &opts.tag, to_u32, &opts.peer_rank, to_u64, &opts.depth, &opts.name,
			      to_u32, &opts.senders))
		return NULL;
	endpoint = as_handle(object, &endpoint_kind);
	channel = endpoint ? new_handle(&channel_kind, endpoint) : NULL;
	if (!channel)
		return NULL;
	return handle_or_error(
		channel, WITHOUT_GIL(npuq_channel_open(endpoint->endpoint,
						       sends ? NPUQ_SENDER : NPUQ_RECEIVER, queue,
						       url, &opts, &channel->channel)));
}

static PyObject *channel_url(PyObject *module, PyObject *object)
{
	struct handle *channel = as_handle(object, &channel_kind);

	return channel ? PyUnicode_FromString(npuq_channel_url(channel->channel)) : NULL;
}

static PyObject *channel_stats(PyObject *module, PyObject *args)
{
	struct handle *channel;
	const char *queue;
	PyObject *object;
	int sends;

	if (!PyArg_ParseTuple(args, "Ops", &object, &sends, &queue))
		return NULL;
	channel = as_handle(object, &channel_kind);
	return channel ? from_json(channel_json(channel->parent->endpoint, channel->channel,
						sends ? NPUQ_SENDER : NPUQ_RECEIVER, queue)) :
			 NULL;
}

struct drain {
	struct wait wait;
	uint64_t left;
};

static int try_drain(struct wait *wait, int64_t timeout_ns)
{
	int ret = npuq_channel_drain(wait->handle->channel, timeout_ns,
				     &((struct drain *)wait)->left);

	return ret == -EINTR ? ret : 0;
}

/* Of a channel and a timeout. Gives how many messages are left, whatever the reason. */
static PyObject *drain_channel(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
	struct drain drain = { { try_drain, .slow = true } };

	if (start_wait(&drain.wait, &channel_kind, args, count, 2) || run_wait(&drain.wait))
		return NULL;
	return PyLong_FromUnsignedLongLong(drain.left);
}

static PyMethodDef functions[] = {
	{ "generate_key", generate_key, METH_VARARGS },
	{ "open_endpoint", open_endpoint, METH_VARARGS },
	{ "open_channel", open_channel, METH_VARARGS },
	{ "channel_url", channel_url, METH_O },
	{ "channel_stats", channel_stats, METH_VARARGS },
	{ "drain_channel", METHOD(drain_channel), METH_FASTCALL },
	{},
};

MODULE_PART(.functions = functions);
