// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Looking at whatever a program gives as a tensor, and copying it in C order. */
#include "core.h"

static size_t item_size_of(const struct tensor_view *view)
{
	return npuq_dtype_bits(view->desc.dtype) / CHAR_BIT;
}

void set_strides(struct tensor_view *view, const int64_t *strides, int64_t unit)
{
	int64_t step = item_size_of(view);

	view->contiguous = true;
	for (uint32_t axis = view->desc.shape.rank; strides && view->size && axis--;) {
		view->strides[axis] = strides[axis] * unit;
		view->contiguous &= view->strides[axis] == step || view->desc.shape.dims[axis] == 1;
		step *= view->desc.shape.dims[axis];
	}
}

void view_in_block(struct block *block, const struct npuq_message_tensor *tensor,
		   struct tensor_view *view)
{
	*view = (struct tensor_view){ tensor->desc, tensor->size, tensor->data, true,
				      .owner = Py_NewRef(block) };
}

static int view_message(PyObject *message, struct tensor_view *view)
{
	struct block *block = block_of(message);
	const struct npuq_message_tensor *tensor = block ? find_tensor(block, Py_None) : NULL;

	if (tensor)
		view_in_block(block, tensor, view);
	return tensor ? 0 : -1;
}

static int view_bytes(PyObject *bytes, struct tensor_view *view)
{
	int64_t length = PyBytes_GET_SIZE(bytes);

	*view = (struct tensor_view){ { NPUQ_DT_UINT8, NPUQ_FORMAT_ND, { 1, { length } } },
				      length,
				      PyBytes_AS_STRING(bytes),
				      true,
				      .owner = Py_NewRef(bytes) };
	return 0;
}

/* The package makes an array or a capsule of it, and may say what type its bytes really have. */
static int view_converted(PyObject *object, struct tensor_view *view)
{
	static PyObject *convert;
	PyObject *pair = call_helper(&convert, "as_tensor", object), *tensor, *dtype;
	int ret = -1;

	if (pair && PyArg_ParseTuple(pair, "OO", &tensor, &dtype))
		ret = is_array(tensor) ? view_array(tensor, view) : view_capsule(tensor, view);
	if (!ret && dtype != Py_None && parse_dtype(dtype, &view->desc.dtype)) {
		release_view(view);
		ret = -1;
	}
	Py_XDECREF(pair);
	return ret;
}

int view_tensor(PyObject *object, struct tensor_view *view)
{
	if (is_array(object))
		return view_array(object, view);
	if (PyBytes_Check(object))
		return view_bytes(object, view);
	if (PyCapsule_CheckExact(object))
		return view_capsule(object, view);
	if (Py_IS_TYPE(object, &message_type))
		return view_message(object, view);
	if (!Py_IS_TYPE(object, &exported_type))
		return view_converted(object, view);
	view_in_block(((struct exported *)object)->block, ((struct exported *)object)->tensor,
		      view);
	/* In a forked child only this has the data. */
	Py_SETREF(view->owner, Py_NewRef(object));
	return 0;
}

void release_view(struct tensor_view *view)
{
	Py_CLEAR(view->owner);
}

/* What is left of a view once the axes that lie in one piece are taken as a run of bytes. */
struct runs {
	int64_t dims[NPUQ_MAX_RANK];
	int64_t strides[NPUQ_MAX_RANK];
	uint32_t rank;
	size_t size;
};

/* Always inline, so that a constant @size makes each copy one move. */
static inline __attribute__((always_inline)) char *copy_plane(char *to, const char *from,
							      const int64_t *dims,
							      const int64_t *strides, size_t size)
{
	const int64_t rows = dims[0], columns = dims[1], down = strides[0], across = strides[1];

	for (int64_t row = 0; row < rows; row++)
		for (int64_t column = 0; column < columns; column++, to += size)
			memcpy(to, from + row * down + column * across, size);
	return to;
}

static char *copy_axes(char *to, const char *from, const struct runs *runs, uint32_t axis)
{
	const int64_t *dims = runs->dims + axis, *strides = runs->strides + axis;

	if (axis + 2 < runs->rank) {
		for (int64_t i = 0; i < *dims; i++)
			to = copy_axes(to, from + i * *strides, runs, axis + 1);
		return to;
	}
	switch (runs->size) {
	case 1:
		return copy_plane(to, from, dims, strides, 1);
	case 2:
		return copy_plane(to, from, dims, strides, 2);
	case 3:
		return copy_plane(to, from, dims, strides, 3);
	case 4:
		return copy_plane(to, from, dims, strides, 4);
	case 8:
		return copy_plane(to, from, dims, strides, 8);
	default:
		return copy_plane(to, from, dims, strides, runs->size);
	}
}

void copy_view(const struct tensor_view *view, void *to)
{
	const int64_t *dims = view->desc.shape.dims;
	uint32_t rank = view->desc.shape.rank;
	struct runs runs;

	if (view->contiguous) {
		memcpy(to, view->data, view->size);
		return;
	}
	runs = (struct runs){ .dims = { 1 }, .size = item_size_of(view) };
	while (dims[rank - 1] == 1 || view->strides[rank - 1] == (int64_t)runs.size)
		runs.size *= dims[--rank];
	/* A single axis is a plane of one row. */
	runs.rank = Py_MAX(rank, 2);
	memcpy(runs.dims + runs.rank - rank, dims, rank * sizeof(*dims));
	memcpy(runs.strides + runs.rank - rank, view->strides, rank * sizeof(*dims));
	copy_axes(to, view->data, &runs, 0);
}
