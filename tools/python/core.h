/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * What the parts of npuq._core share.
 *
 * Each handle of the library's is closed when the last reference to its Python object goes, and
 * refers to what it depends on. So nothing closes under an array or under a waiting thread.
 */
#ifndef NPUQ_PYTHON_CORE_H
#define NPUQ_PYTHON_CORE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdatomic.h>

#include <npuq.h>

#include "../json/forms.h"

#if PY_VERSION_HEX < 0x030a0000
static inline PyObject *new_reference(PyObject *object)
{
	Py_XINCREF(object);
	return object;
}

#define Py_XNewRef(object) new_reference((PyObject *)(object))
#define Py_NewRef Py_XNewRef
#endif

#define METHOD(function) ((PyCFunction)(void (*)(void))(function))

/* The result of @call, which returns int and must not touch Python's objects. */
#define WITHOUT_GIL(call)                                         \
	({                                                        \
		PyThreadState *this_thread = PyEval_SaveThread(); \
		int call_result = (call);                         \
                                                                  \
		PyEval_RestoreThread(this_thread);                \
		call_result;                                      \
	})

/* What the package's objects hold, from Group to Op. */
struct handle {
	PyObject ob_base;
	const struct handle_kind *kind;
	union {
		struct npuq_group *group;
		struct npuq_queue *queue;
		struct npuq_client *client;
		struct npuq_call *call;
		struct npuq_router *router;
		struct npuq_endpoint *endpoint;
		struct npuq_channel *channel;
		struct npuq_run *run;
		struct npuq_op op;
	};
	struct handle *parent;
	/* An open operator's: a list of what keeps its operands. */
	PyObject *held;
	/* A queue's: null, or the position and message of what it has read ahead, oldest first. */
	PyObject *lent;
	bool exclusive;
	/* A group's: the bytes that its replies hold there, and the most that they may. */
	uint64_t replies_held;
	uint64_t reply_room;
	/* It is exclusive, and a wait on it is under way. */
	bool in_use;
	/* The program has closed it, so only what is under way may go on. */
	bool closed;
	/* The thread that does its work should return. */
	atomic_bool interrupted;
};

struct handle_kind {
	const char *name;
	void (*release)(struct handle *handle);
	/* For a kind that a thread has to run: waits for some work, and does it. */
	int (*work)(struct handle *handle);
};

extern const struct handle_kind group_kind, queue_kind;
extern PyTypeObject handle_type;

/* A handle whose union the caller fills in. While that is zero, releasing it does nothing. */
struct handle *new_handle(const struct handle_kind *kind, struct handle *parent);

/* @object as an open handle of @kind, or null with an exception. */
struct handle *as_handle(PyObject *object, const struct handle_kind *kind);

/* @handle if @ret, from the library, is 0. Otherwise drops it, and raises unless that is done. */
PyObject *handle_or_error(struct handle *handle, int ret);

/* Memory of a group's that arrays point into, and a forked child needs a copy of. Zeros at first. */
struct array_range {
	struct array_range *next;
	struct array_range *previous;
	char *data;
	size_t size;
};

/* Either may be repeated. */
void track_range(struct array_range *range, char *data, size_t size);
void untrack_range(struct array_range *range);
/* A tracked range, which is a struct exported's, that has all of these bytes. Or null. */
struct array_range *find_range(const char *data, size_t size);
/* 0, or -1 with an exception. */
int follow_forks(void);

/* An mbuf, for as long as a message, an operator or a view of a tensor needs it. */
struct block {
	PyObject ob_base;
	/* Null once it has been given away. */
	struct npuq_mbuf *mbuf;
	struct handle *group;
	unsigned int open_ops;
	/* It is someone else's to free. */
	bool lent;
	bool read_only;
	/* These two are null until they are asked for. */
	struct npuq_message *contents;
	PyObject *meta;
	/* The chain's mbufs whose data stays for as long as this block. */
	struct npuq_mbuf **kept;
	unsigned int kept_count;
	/* What it counts for in its group's replies_held. */
	size_t held_as_reply;
	/* Null, or the data that has been moved out of the group, and the id that it had there. */
	char *moved;
	uint64_t transaction_id;
};

struct message {
	PyObject ob_base;
	/* Null once it is sent or closed. */
	struct block *block;
	/* Null, or for each tensor two places for an array: with its type, and as flat bytes. */
	PyObject **arrays;
};

/* What the arrays and DLPack tensors of one of a block's tensors refer to. */
struct exported {
	PyObject ob_base;
	struct block *block;
	const struct npuq_message_tensor *tensor;
	struct array_range range;
};

extern PyTypeObject block_type, message_type, exported_type;

/* Below, a failure gives -1 or null, with an exception. */

/* Takes over @mbuf, even if it fails. */
PyObject *new_message(struct handle *group, struct npuq_mbuf *mbuf);

/*
 * A read-only message that never frees @mbuf, and is copied if it is sent. The lender keeps a
 * reference, and calls recall_message() before the mbuf goes. That closes the message, and keeps
 * the data for the views that are left.
 */
PyObject *new_lent_message(struct handle *group, struct npuq_mbuf *mbuf);
int recall_message(PyObject *object);

/* Unless it is @lent, it takes over @mbuf, even if it fails. */
struct block *new_block(struct handle *group, struct npuq_mbuf *mbuf, bool lent);
int check_writable(const struct block *block);
/* Frees a new block's mbuf, and keeps its tensors and metadata in this process. */
int move_out_of_group(struct block *block);

/* A RequestFailed. */
PyObject *new_failure(const struct npuq_failure *failure);

/* The block of @object, a message that is still the program's. */
struct block *block_of(PyObject *object);

/* Both last as long as the block. A @name of None asks for the only tensor. */
const struct npuq_message *contents_of(struct block *block);
const struct npuq_message_tensor *find_tensor(struct block *block, PyObject *name);

/* A new dict. */
PyObject *decode_meta(struct block *block);

/* The text of a tensor's name, which lasts as long as @name. */
const char *name_of(PyObject *name);

PyObject *export_tensor(struct block *block, const struct npuq_message_tensor *tensor);

/* What a message had. While it is here, other threads find the message closed. */
struct taken {
	struct block *block;
	PyObject **arrays;
};

/* Either of the other two follows the first. The last makes the arrays that are left read-only. */
void take_from_message(struct message *message, struct taken *taken);
void give_to_message(struct message *message, struct taken *taken);
int lock_and_drop(struct taken *taken);

/* Of a block that was taken: keeps the chain's data for its views, whoever gets the mbuf. */
int keep_data_if_viewed(struct block *block);

/*
 * A new mbuf with a copy of @value: a Message, whatever view_tensor() takes, or a mapping from
 * names to those. @meta is a mapping or None. Waiting for room takes time off @left_ns.
 */
struct npuq_mbuf *copy_value(struct handle *group, PyObject *value, PyObject *meta,
			     int64_t *left_ns);

/* An mbuf on its way out. The other fields are outgoing.c's. */
struct outgoing {
	struct npuq_mbuf *mbuf;
	struct message *message;
	struct taken taken;
};

/*
 * As copy_value(), but a Message that keeps its metadata gives its own mbuf. After a success the
 * caller tries to give the mbuf away, and tells end_outgoing() whether it has. If so a Message is
 * closed, unless it is lent. If not, which needs an exception and returns -1, a copy is freed and a
 * Message is as it was.
 */
int begin_outgoing(struct outgoing *outgoing, struct handle *group, PyObject *value, PyObject *meta,
		   int64_t *left_ns);
int end_outgoing(struct outgoing *outgoing, bool sent);

/* A tensor in this process's memory. It may be moved. */
struct tensor_view {
	struct npuq_tensor_desc desc;
	/* The bytes that it fills in C order. */
	uint64_t size;
	/* Of its first element. */
	const char *data;
	/* Whether it is in C order. Only if not are there strides, in bytes. */
	bool contiguous;
	int64_t strides[NPUQ_MAX_RANK];
	/* Keeps the data until release_view(). */
	PyObject *owner;
};

/*
 * Views an array, bytes, a Message of one tensor, or anything with DLPack, in place. A tensor on a
 * device, or what numpy has to make an array of, is copied first.
 */
int view_tensor(PyObject *object, struct tensor_view *view);
void release_view(struct tensor_view *view);

/* Writes its size in bytes, in C order. Needs no GIL. */
void copy_view(const struct tensor_view *view, void *to);

/* The kinds of view_tensor(). */
int view_array(PyObject *array, struct tensor_view *view);
int view_capsule(PyObject *capsule, struct tensor_view *view);
void view_in_block(struct block *block, const struct npuq_message_tensor *tensor,
		   struct tensor_view *view);

/* For those: @strides, in steps of @unit bytes or null for C order, of a view that is described. */
void set_strides(struct tensor_view *view, const int64_t *strides, int64_t unit);

/* A DLPack capsule that keeps @owner. Only a @versioned one has @flags. */
PyObject *new_capsule(const struct npuq_message_tensor *tensor, PyObject *owner, bool versioned,
		      uint64_t flags);

/* Calls npuq._convert's function @name, which @function remembers. */
PyObject *call_helper(PyObject **function, const char *name, PyObject *argument);

/* One call of the library's that may wait. */
struct wait {
	int (*call)(struct wait *wait, int64_t timeout_ns);
	struct handle *handle;
	/* What is left of the caller's timeout. */
	int64_t left_ns;
	struct npuq_mbuf *mbuf;
	/* It may take long even with nothing to wait for, and so never keeps the GIL. */
	bool slow;
};

/* Every call that waits takes a handle first and a timeout last, among @wanted arguments. */
int start_wait(struct wait *wait, const struct handle_kind *kind, PyObject *const *args,
	       Py_ssize_t count, Py_ssize_t wanted);

/* copy_value() of no Message, for @turn's group. It first sets *@size, and then waits for @turn. */
struct npuq_mbuf *copy_value_after(struct wait *turn, uint64_t *size, PyObject *value,
				   PyObject *meta);

/* The GIL is kept if there is no need to wait. */
int run_wait(struct wait *wait);

/* Fails while a wait on an exclusive queue is under way. */
int check_not_shared(const struct handle *handle);

/* Has @wait, which is on a queue, give @value's mbuf away. Returns None. */
PyObject *send_by(struct wait *wait, PyObject *value, PyObject *meta);

/* Closes the messages that @queue has read ahead, as far as @position. */
int recall_up_to(struct handle *queue, uint64_t position);

/* What lets a signal, or the closing of @handle, end one wait. Null with an exception. */
struct waker *take_waker(struct handle *handle);
int waker_fd(const struct waker *waker);
void quiet_waker(struct waker *waker);
void return_waker(struct waker *waker);
void wake_waits_on(const struct handle *closed);
/* 0, or -1 with an exception. */
int prepare_wakers(void);

/* Raises the OSError for the library's latest failure. Returns null. */
PyObject *raise_error(int error);
PyObject *raise_error_as(PyObject *class, int error);

/* Turns the library's result into 0, or -1 with an exception. */
int raise_if_failed(int ret);

/* The descriptor that the library has returned, or null with its failure raised. */
PyObject *fd_or_error(int fd);

/* Raises EBADF. Returns null. */
PyObject *raise_closed(const char *what);

/* Converters for "O&", which unlike "K" and "I" refuse a number that does not fit. */
int to_u64(PyObject *object, uint64_t *out);
int to_u32(PyObject *object, uint32_t *out);
/* From seconds; None is NPUQ_FOREVER. */
int to_ns(PyObject *object, int64_t *out);
/* From bytes, which it points into; None is null. */
int to_path(PyObject *object, const char **out);
int to_group(PyObject *object, struct handle **out);

/* @json as dicts and lists, or null with an exception. Releases it. */
PyObject *from_json(json_t *json);

/* numpy's side of a tensor. Those that return int give 0, or -1 with an exception. */
int import_numpy(void);
bool is_array(PyObject *object);
/* From anything that numpy.dtype() takes, a PyTorch dtype, or a name such as "bfloat16". */
int parse_dtype(PyObject *given, enum npuq_dtype *out);
/* @rank is checked before @dims is read. */
int describe_tensor(enum npuq_dtype dtype, const int64_t *dims, Py_ssize_t rank,
		    struct npuq_tensor_desc *desc, uint64_t *size);
/* Borrowed, or null if numpy has no such type. */
PyObject *numpy_dtype(enum npuq_dtype dtype);
PyObject *shape_tuple(struct npuq_shape shape);
/* A view of @buffer, or with None a new array. */
PyObject *new_array(enum npuq_dtype dtype, struct npuq_shape shape, PyObject *buffer);
/* The same for any type. One that numpy does not know has elements of plain bytes, which are no numbers. */
PyObject *array_of(const struct npuq_message_tensor *tensor, PyObject *buffer);

/* What one source file adds to the module. Any field may be left out. */
struct module_part {
	PyMethodDef *functions;
	PyTypeObject *types[4];
	/* Whatever else the import has to do. 0, or -1 with an exception. */
	int (*prepare)(PyObject *module);
	struct module_part *next;
};

void register_part(struct module_part *part);

/* Once in a file, with the fields of its struct module_part. Parts are added in no set order. */
#define MODULE_PART(...)                                                  \
	static struct module_part this_part;                              \
	__attribute__((constructor)) static void register_this_part(void) \
	{                                                                 \
		register_part(&this_part);                                \
	}                                                                 \
	static struct module_part this_part = { __VA_ARGS__ }

#endif
