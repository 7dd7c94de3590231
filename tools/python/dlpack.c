// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* DLPack's capsules, read and made. */
#include "core.h"

#include "dlpack.h"

static const struct {
	enum npuq_dtype dtype;
	enum dlpack_code code;
} types[] = {
	{ NPUQ_DT_FLOAT, DLPACK_FLOAT },
	{ NPUQ_DT_FLOAT16, DLPACK_FLOAT },
	{ NPUQ_DT_DOUBLE, DLPACK_FLOAT },
	{ NPUQ_DT_BF16, DLPACK_BFLOAT },
	{ NPUQ_DT_INT8, DLPACK_INT },
	{ NPUQ_DT_INT16, DLPACK_INT },
	{ NPUQ_DT_INT32, DLPACK_INT },
	{ NPUQ_DT_INT64, DLPACK_INT },
	{ NPUQ_DT_UINT8, DLPACK_UINT },
	{ NPUQ_DT_UINT16, DLPACK_UINT },
	{ NPUQ_DT_UINT32, DLPACK_UINT },
	{ NPUQ_DT_UINT64, DLPACK_UINT },
	{ NPUQ_DT_BOOL, DLPACK_BOOL },
	{ NPUQ_DT_COMPLEX32, DLPACK_COMPLEX },
	{ NPUQ_DT_COMPLEX64, DLPACK_COMPLEX },
	{ NPUQ_DT_COMPLEX128, DLPACK_COMPLEX },
	{ NPUQ_DT_FLOAT8_E4M3FN, DLPACK_FLOAT8_E4M3FN },
	{ NPUQ_DT_FLOAT8_E5M2, DLPACK_FLOAT8_E5M2 },
	{ NPUQ_DT_FLOAT8_E8M0, DLPACK_FLOAT8_E8M0 },
};

static const struct dlpack_tensor *tensor_in(PyObject *capsule)
{
	const struct dlpack_versioned *versioned;

	if (PyCapsule_IsValid(capsule, DLPACK_CAPSULE))
		return PyCapsule_GetPointer(capsule, DLPACK_CAPSULE);
	if (!PyCapsule_IsValid(capsule, DLPACK_VERSIONED_CAPSULE)) {
		PyErr_Format(PyExc_TypeError, "%R is not an unused DLPack capsule", capsule);
		return NULL;
	}
	versioned = PyCapsule_GetPointer(capsule, DLPACK_VERSIONED_CAPSULE);
	if (versioned->major == DLPACK_MAJOR)
		return &versioned->tensor;
	PyErr_Format(PyExc_BufferError, "npuq reads DLPack %d, not %u", DLPACK_MAJOR,
		     versioned->major);
	return NULL;
}

static int read_type(const struct dlpack_tensor *tensor, enum npuq_dtype *dtype)
{
	for (size_t i = 0; tensor->lanes == 1 && i < Py_ARRAY_LENGTH(types); i++) {
		*dtype = types[i].dtype;
		if (types[i].code == tensor->code && npuq_dtype_bits(*dtype) == tensor->bits)
			return 0;
	}
	PyErr_Format(PyExc_TypeError, "npuq has no type for DLPack's code %u with %u x %u bits",
		     tensor->code, tensor->lanes, tensor->bits);
	return -1;
}

int view_capsule(PyObject *capsule, struct tensor_view *view)
{
	const struct dlpack_tensor *tensor = tensor_in(capsule);
	enum npuq_dtype dtype;

	if (!tensor || read_type(tensor, &dtype) ||
	    describe_tensor(dtype, tensor->dims, tensor->rank, &view->desc, &view->size))
		return -1;
	if ((tensor->device_type != DLPACK_CPU && tensor->device_type != DLPACK_CUDA_HOST &&
	     tensor->device_type != DLPACK_ROCM_HOST) ||
	    (view->size && !tensor->data)) {
		PyErr_SetString(PyExc_BufferError, "the tensor is not in this host's memory");
		return -1;
	}
	view->data = view->size ? tensor->data + tensor->byte_offset : "";
	set_strides(view, tensor->strides, tensor->bits / CHAR_BIT);
	/* While it keeps its name, it calls the deleter itself in the end. */
	view->owner = Py_NewRef(capsule);
	return 0;
}

struct made_tensor {
	union {
		struct dlpack_managed managed;
		struct dlpack_versioned versioned;
	};
	PyObject *owner;
	int64_t dims[NPUQ_MAX_RANK];
	int64_t strides[NPUQ_MAX_RANK];
};

/* A framework may call this from any thread, and after the interpreter has ended. */
static void delete_tensor(struct made_tensor *made)
{
	if (Py_IsInitialized()) {
		PyGILState_STATE state = PyGILState_Ensure();

		Py_DECREF(made->owner);
		PyGILState_Release(state);
	}
	free(made);
}

static void delete_managed(struct dlpack_managed *managed)
{
	delete_tensor(managed->context);
}

static void delete_versioned(struct dlpack_versioned *versioned)
{
	delete_tensor(versioned->context);
}

static void delete_if_unused(PyObject *capsule)
{
	const char *name = PyCapsule_GetName(capsule);

	if (name && (!strcmp(name, DLPACK_CAPSULE) || !strcmp(name, DLPACK_VERSIONED_CAPSULE)))
		delete_tensor(PyCapsule_GetPointer(capsule, name));
}

static int describe(const struct npuq_message_tensor *from, struct made_tensor *made,
		    struct dlpack_tensor *to)
{
	const struct npuq_tensor_desc *desc = &from->desc;
	uint64_t step = 1;

	for (uint32_t axis = desc->shape.rank; axis--; step *= Py_MAX(made->dims[axis], 1)) {
		made->dims[axis] = desc->shape.dims[axis];
		made->strides[axis] = (int64_t)step;
	}
	for (size_t i = 0; i < Py_ARRAY_LENGTH(types); i++) {
		if (types[i].dtype != desc->dtype)
			continue;
		*to = (struct dlpack_tensor){ .data = from->data,
					      .device_type = DLPACK_CPU,
					      .rank = (int32_t)desc->shape.rank,
					      .code = types[i].code,
					      .bits = npuq_dtype_bits(desc->dtype),
					      .lanes = 1,
					      .dims = made->dims,
					      .strides = made->strides };
		return 0;
	}
	PyErr_Format(PyExc_BufferError, "DLPack has no type for %s", npuq_dtype_name(desc->dtype));
	return -1;
}

PyObject *new_capsule(const struct npuq_message_tensor *tensor, PyObject *owner, bool versioned,
		      uint64_t flags)
{
	struct made_tensor *made = malloc(sizeof(*made));
	struct dlpack_tensor described;
	PyObject *capsule = NULL;

	if (!made)
		return PyErr_NoMemory();
	if (!describe(tensor, made, &described))
		capsule = PyCapsule_New(made, versioned ? DLPACK_VERSIONED_CAPSULE : DLPACK_CAPSULE,
					delete_if_unused);
	if (!capsule) {
		free(made);
		return NULL;
	}
	if (versioned)
		made->versioned =
			(struct dlpack_versioned){ DLPACK_MAJOR,     DLPACK_MINOR, made,
						   delete_versioned, flags,	   described };
	else
		made->managed = (struct dlpack_managed){ described, made, delete_managed };
	made->owner = Py_NewRef(owner);
	return capsule;
}
