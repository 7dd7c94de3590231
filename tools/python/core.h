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

#include <npuq.h>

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

/* What Group, Queue, Run and Op of the package hold. */
struct handle {
	PyObject ob_base;
	const struct handle_kind *kind;
	union {
		struct npuq_group *group;
		struct npuq_queue *queue;
		struct npuq_run *run;
		struct npuq_op op;
	};
	struct handle *parent;
	/* An operator's. */
	PyObject *blocks;
	/* The program has closed it, so only what is under way may go on. */
	bool closed;
};

struct handle_kind {
	const char *name;
	void (*release)(struct handle *handle);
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
/* 0, or -1 with an exception. */
int follow_forks(void);

/* An mbuf, and the buffer behind its arrays. */
struct block {
	PyObject ob_base;
	/* Null once a queue has it. */
	struct npuq_mbuf *mbuf;
	struct handle *group;
	/* The block that owns the chain, if this is a later part. */
	struct block *first;
	unsigned int open_ops;
	/* The chain's mbufs whose data stays for as long as this block. */
	struct npuq_mbuf **kept;
	unsigned int kept_count;
	struct array_range range;
};

struct message {
	PyObject ob_base;
	/* Null once it is sent or closed. */
	struct block *block;
	PyObject *array;
};

extern PyTypeObject block_type, message_type;

/* Takes over @mbuf, even if it fails. */
PyObject *new_message(struct handle *group, struct npuq_mbuf *mbuf);

/* The block of @object, a message that is still the program's; or null with an exception. */
struct block *block_of(PyObject *object);

/* Keeps the chain's data for its arrays, whoever gets the message. 0, or -1 with an exception. */
int keep_data(struct block *block);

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

/* Raises EBADF. Returns null. */
PyObject *raise_closed(const char *what);

/* Converters for "O&", which unlike "K" and "I" refuse a number that does not fit. */
int to_u64(PyObject *object, uint64_t *out);
int to_u32(PyObject *object, uint32_t *out);
/* From seconds; None is NPUQ_FOREVER. */
int to_ns(PyObject *object, int64_t *out);

/* numpy's side of a tensor. Those that return int give 0, or -1 with an exception. */
int import_numpy(void);
int describe_array(PyObject *dtype, const Py_ssize_t *shape, Py_ssize_t rank,
		   struct npuq_tensor_desc *desc, uint64_t *size);
/* Borrowed, or null if numpy has no such type. */
PyObject *numpy_dtype(enum npuq_dtype dtype);
PyObject *shape_tuple(struct npuq_shape shape);
/* A view of @buffer, or with None a new array. */
PyObject *new_array(enum npuq_dtype dtype, struct npuq_shape shape, PyObject *buffer);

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
