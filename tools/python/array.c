// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Between tensors and arrays. numpy is called as Python calls it, so any release of it will do. */
#include "core.h"

#define DTYPE_LIMIT 64

static PyObject *ndarray, *make_dtype, *dtypes[DTYPE_LIMIT];
/* From each of those dtypes, and from its scalar type, to its enum npuq_dtype. */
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
	numbers = make_dtype ? PyDict_New() : NULL;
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

/* Borrowed, or null with an exception. @given is anything that numpy.dtype() takes. */
static PyObject *number_of(PyObject *given)
{
	PyObject *number = PyDict_GetItem(numbers, given), *dtype;

	if (number)
		return number;
	dtype = PyObject_CallOneArg(make_dtype, given);
	if (!dtype)
		return NULL;
	number = PyDict_GetItem(numbers, dtype);
	if (!number)
		PyErr_Format(PyExc_TypeError,
			     "a tensor holds booleans or numbers in native byte order, not %R",
			     dtype);
	Py_DECREF(dtype);
	return number;
}

int describe_array(PyObject *dtype, const Py_ssize_t *shape, Py_ssize_t rank,
		   struct npuq_tensor_desc *desc, uint64_t *size)
{
	PyObject *number = number_of(dtype);

	if (!number)
		return -1;
	if (rank > NPUQ_MAX_RANK) {
		PyErr_Format(PyExc_ValueError, "a tensor has at most %d dimensions, not %zd",
			     NPUQ_MAX_RANK, rank);
		return -1;
	}
	*desc = (struct npuq_tensor_desc){ PyLong_AsLong(number), NPUQ_FORMAT_ND, { rank } };
	for (Py_ssize_t i = 0; i < rank; i++)
		desc->shape.dims[i] = shape[i];
	return raise_if_failed(npuq_tensor_size(desc->dtype, desc->shape.dims, rank, size));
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

PyObject *new_array(enum npuq_dtype dtype, struct npuq_shape shape, PyObject *buffer)
{
	PyObject *args[] = { shape_tuple(shape), numpy_dtype(dtype), buffer };
	PyObject *array =
		args[0] ? PyObject_Vectorcall(ndarray, args, Py_ARRAY_LENGTH(args), NULL) : NULL;

	Py_XDECREF(args[0]);
	return array;
}
