// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Between tensors and arrays. numpy is called as Python calls it, so any release of it will do. */
#include "core.h"

#define DTYPE_LIMIT 64

static PyObject *ndarray, *make_dtype, *dtype_attribute, *dtypes[DTYPE_LIMIT];
/* From each way that a program has named a type to its enum npuq_dtype. */
static PyObject *numbers;

static int learn_dtype(const char *name)
{
	PyObject *number, *scalar;
	enum npuq_dtype dtype;
	int ret = 0;

	if (raise_if_failed(npuq_dtype_parse(name, &dtype)))
		return -1;
	dtypes[dtype] = PyObject_CallFunction(make_dtype, "s", name);
	scalar = dtypes[dtype] ? PyObject_GetAttrString(dtypes[dtype], "type") : NULL;
	number = scalar ? PyLong_FromLong(dtype) : NULL;
	if (!number || PyDict_SetItem(numbers, dtypes[dtype], number) ||
	    PyDict_SetItem(numbers, scalar, number))
		ret = -1;
	Py_XDECREF(number);
	Py_XDECREF(scalar);
	return ret;
}

int import_numpy(void)
{
	static const char *const names[] = { "bool",	  "int8",      "uint8",	  "int16",
					     "uint16",	  "int32",     "uint32",  "int64",
					     "uint64",	  "float16",   "float32", "float64",
					     "complex64", "complex128" };
	PyObject *numpy = PyImport_ImportModule("numpy");

	ndarray = numpy ? PyObject_GetAttrString(numpy, "ndarray") : NULL;
	make_dtype = ndarray ? PyObject_GetAttrString(numpy, "dtype") : NULL;
	dtype_attribute = make_dtype ? PyUnicode_InternFromString("dtype") : NULL;
	numbers = dtype_attribute ? PyDict_New() : NULL;
	Py_XDECREF(numpy);
	for (size_t i = 0; numbers && i < Py_ARRAY_LENGTH(names); i++)
		if (learn_dtype(names[i]))
			return -1;
	return numbers ? 0 : -1;
}

PyObject *numpy_dtype(enum npuq_dtype dtype)
{
	return dtype < DTYPE_LIMIT ? dtypes[dtype] : NULL;
}

bool is_array(PyObject *object)
{
	return PyObject_TypeCheck(object, (PyTypeObject *)ndarray);
}

/* The types that numpy lacks and that other packages have, by the name that those give them. */
static const char *const foreign_names[DTYPE_LIMIT] = {
	[NPUQ_DT_BF16] = "bfloat16",
	[NPUQ_DT_COMPLEX32] = "complex32",
	[NPUQ_DT_FLOAT8_E5M2] = "float8_e5m2",
	[NPUQ_DT_FLOAT8_E4M3FN] = "float8_e4m3fn",
	[NPUQ_DT_FLOAT8_E8M0] = "float8_e8m0fnu",
};

/* Whether @given is one of those, or as PyTorch prints it one of numpy's. */
static bool parse_foreign(PyObject *given, enum npuq_dtype *out)
{
	PyObject *text = PyObject_Str(given);
	const char *name = text ? PyUnicode_AsUTF8(text) : NULL;
	bool found = false;

	if (name && !strncmp(name, "torch.", strlen("torch."))) {
		name += strlen("torch.");
		found = !npuq_dtype_parse(name, out) && numpy_dtype(*out);
	}
	for (size_t i = 0; name && !found && i < DTYPE_LIMIT; i++) {
		found = foreign_names[i] && !strcmp(name, foreign_names[i]);
		*out = i;
	}
	PyErr_Clear();
	Py_XDECREF(text);
	return found;
}

static int parse_new_dtype(PyObject *given, enum npuq_dtype *out)
{
	PyObject *dtype, *number;
	int ret = 0;

	if (parse_foreign(given, out))
		return 0;
	dtype = PyObject_CallOneArg(make_dtype, given);
	if (!dtype)
		return -1;
	number = PyDict_GetItem(numbers, dtype);
	if (number) {
		*out = PyLong_AsLong(number);
	} else if (!parse_foreign(dtype, out)) {
		PyErr_Format(PyExc_TypeError,
			     "a tensor holds booleans or numbers in native byte order, not %R",
			     dtype);
		ret = -1;
	}
	Py_DECREF(dtype);
	return ret;
}

int parse_dtype(PyObject *given, enum npuq_dtype *out)
{
	PyObject *number = PyDict_GetItem(numbers, given);

	if (number) {
		*out = PyLong_AsLong(number);
		return 0;
	}
	if (parse_new_dtype(given, out))
		return -1;
	number = PyLong_FromLong(*out);
	/* Only to be quicker next time. */
	if (!number || PyDict_SetItem(numbers, given, number))
		PyErr_Clear();
	Py_XDECREF(number);
	return 0;
}

int describe_tensor(enum npuq_dtype dtype, const int64_t *dims, Py_ssize_t rank,
		    struct npuq_tensor_desc *desc, uint64_t *size)
{
	if (rank < 0 || rank > NPUQ_MAX_RANK) {
		PyErr_Format(PyExc_ValueError, "a tensor has at most %d dimensions, not %zd",
			     NPUQ_MAX_RANK, rank);
		return -1;
	}
	*desc = (struct npuq_tensor_desc){ dtype, NPUQ_FORMAT_ND, { rank } };
	for (Py_ssize_t i = 0; i < rank; i++)
		desc->shape.dims[i] = dims[i];
	return raise_if_failed(npuq_tensor_size(dtype, desc->shape.dims, rank, size));
}

int view_array(PyObject *array, struct tensor_view *view)
{
	PyObject *given = PyObject_GetAttr(array, dtype_attribute);
	int ret = given ? parse_dtype(given, &view->desc.dtype) : -1;
	Py_buffer buffer;

	Py_XDECREF(given);
	/* Without PyBUF_FORMAT, which has no letter for bfloat16. */
	if (ret || PyObject_GetBuffer(array, &buffer, PyBUF_STRIDES))
		return -1;
	ret = describe_tensor(view->desc.dtype, buffer.shape, buffer.ndim, &view->desc,
			      &view->size);
	if (!ret) {
		view->data = buffer.buf;
		set_strides(view, buffer.strides, 1);
		/* numpy ties the data to the array, and not to the buffer. */
		view->owner = Py_NewRef(array);
	}
	PyBuffer_Release(&buffer);
	return ret;
}

PyObject *shape_tuple(struct npuq_shape shape)
{
	PyObject *tuple = PyTuple_New(shape.rank);

	for (size_t i = 0; tuple && i < shape.rank; i++) {
		PyObject *dim = PyLong_FromLongLong(shape.dims[i]);

		if (!dim || PyTuple_SetItem(tuple, i, dim))
			Py_CLEAR(tuple);
	}
	return tuple;
}

static PyObject *call_ndarray(PyObject *dtype, struct npuq_shape shape, PyObject *buffer)
{
	PyObject *args[] = { shape_tuple(shape), dtype, buffer };
	PyObject *array =
		args[0] ? PyObject_Vectorcall(ndarray, args, Py_ARRAY_LENGTH(args), NULL) : NULL;

	Py_XDECREF(args[0]);
	return array;
}

PyObject *new_array(enum npuq_dtype dtype, struct npuq_shape shape, PyObject *buffer)
{
	return call_ndarray(numpy_dtype(dtype), shape, buffer);
}

/* numpy knows these by name once the program has imported a package such as ml_dtypes. */
static PyObject *foreign_dtype(enum npuq_dtype dtype, unsigned int size)
{
	const char *name = dtype < DTYPE_LIMIT ? foreign_names[dtype] : NULL;
	PyObject *known = name ? PyObject_CallFunction(make_dtype, "s", name) : NULL;

	if (known)
		return known;
	PyErr_Clear();
	return PyUnicode_FromFormat("V%u", size);
}

PyObject *array_of(const struct npuq_message_tensor *tensor, PyObject *buffer)
{
	struct npuq_shape shape = { tensor->desc.shape.dims, tensor->desc.shape.rank };
	unsigned int bits = npuq_dtype_bits(tensor->desc.dtype);
	bool whole_bytes = bits && bits % CHAR_BIT == 0;
	const int64_t flat = tensor->size;
	PyObject *dtype, *array;

	if (numpy_dtype(tensor->desc.dtype))
		return new_array(tensor->desc.dtype, shape, buffer);
	dtype = foreign_dtype(tensor->desc.dtype, whole_bytes ? bits / CHAR_BIT : 1);
	array = dtype ? call_ndarray(dtype, whole_bytes ? shape : (struct npuq_shape){ &flat, 1 },
				     buffer) :
			NULL;
	Py_XDECREF(dtype);
	return array;
}

PyObject *call_helper(PyObject **function, const char *name, PyObject *argument)
{
	/* Not before it is needed, since importing json would slow every stage's start. */
	if (!*function) {
		PyObject *module = PyImport_ImportModule("npuq._convert");
		PyObject *found = module ? PyObject_GetAttrString(module, name) : NULL;

		Py_XDECREF(module);
		if (!found)
			return NULL;
		Py_XSETREF(*function, found);
	}
	return PyObject_CallOneArg(*function, argument);
}
