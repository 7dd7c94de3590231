// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/error.h"
#include "common/text.h"
#include "tensor/npy.h"
#include "tensor/plan.h"

#define MAGIC "\x93NUMPY"
#define MAGIC_SIZE 6
/* The magic, two bytes of version, and in version 1 two bytes of header length. */
#define PREFIX_SIZE 10
#define CODE_SIZE 32
#define HEADER_ALIGNMENT 64
#define WIDENED_AT_ONCE ((size_t)65536)

/* numpy's code for @plan's elements as they are, or null if they must be widened. */
static const char *numpy_code(const struct npuq_plan *plan)
{
#define CODE(name, bytes, numpy) numpy,
	static const char *const codes[] = { NPUQ_ENCODINGS(CODE) };
#undef CODE

	if (plan->dtype == NPUQ_DT_BOOL)
		return "|b1";
	if (plan->values_per_element == 1)
		return codes[plan->encoding];
	return plan->encoding == NPUQ_F64 ? "<c16" : plan->encoding == NPUQ_F32 ? "<c8" : NULL;
}

static size_t format_header(char header[NPUQ_NPY_HEADER_SIZE], const char *code,
			    struct npuq_shape shape)
{
	size_t length = PREFIX_SIZE, padded;

	memcpy(header, MAGIC "\x01", MAGIC_SIZE + 2);
	length += sprintf(header + length, "{'descr': '%s', 'fortran_order': False, 'shape': (",
			  code);
	for (size_t i = 0; i < shape.rank; i++)
		length += sprintf(header + length, "%s%" PRId64, i ? ", " : "", shape.dims[i]);
	length += sprintf(header + length, "%s), }", shape.rank == 1 ? "," : "");
	padded = ALIGN(length + 1, HEADER_ALIGNMENT);
	memset(header + length, ' ', padded - length);
	header[padded - 1] = '\n';
	header[PREFIX_SIZE - 2] = (char)(padded - PREFIX_SIZE);
	header[PREFIX_SIZE - 1] = (char)((padded - PREFIX_SIZE) >> 8);
	return padded;
}

static int write_header(struct npuq_file *file, const struct npuq_plan *plan)
{
	const char *code = numpy_code(plan) ?: plan->values_per_element == 1 ? "<f4" : "<c8";
	const int64_t flat = (int64_t)plan->view.elements;
	struct npuq_shape shape = plan->view.shape;
	char header[NPUQ_NPY_HEADER_SIZE];

	if (!shape.rank || shape.rank > NPUQ_NPY_MAX_RANK)
		shape = (struct npuq_shape){ &flat, 1 };
	return npuq_file_write(file, header, format_header(header, code, shape));
}

int npuq_npy_header(const struct npuq_tensor_desc *desc, char header[NPUQ_NPY_HEADER_SIZE])
{
	struct npuq_shape shape = { desc->shape.dims, desc->shape.rank };
	struct npuq_plan plan;
	uint64_t size;
	int ret;

	if (shape.rank > NPUQ_MAX_RANK)
		return npuq_fail(-EINVAL, "a shape has at most %d dimensions", NPUQ_MAX_RANK);
	ret = npuq_plan_make(&(struct npuq_tensor){ .dtype = desc->dtype }, NPUQ_ORDER_DEVICE,
			     &plan);
	if (ret)
		return ret;
	if (!plan.view.numeric || !numpy_code(&plan))
		return npuq_fail(-ENOTSUP, "numpy has no type for %s",
				 npuq_dtype_name(desc->dtype) ?: "this tensor");
	ret = npuq_tensor_size(desc->dtype, shape.dims, shape.rank, &size);
	if (ret)
		return ret;
	return (int)format_header(header, numpy_code(&plan), shape);
}

int npuq_npy_opaque_header(const struct npuq_tensor_desc *desc, char header[NPUQ_NPY_HEADER_SIZE])
{
	struct npuq_shape shape = { desc->shape.dims, desc->shape.rank };
	unsigned int bits = npuq_dtype_bits(desc->dtype);
	char code[CODE_SIZE];
	uint64_t size;
	int ret = npuq_tensor_size(desc->dtype, shape.dims, shape.rank, &size);

	if (ret)
		return ret;
	if (bits % CHAR_BIT)
		return (int)format_header(header, "|V1", NPUQ_SHAPE((int64_t)size));
	snprintf(code, sizeof(code), "|V%u", bits / CHAR_BIT);
	return (int)format_header(header, code, shape);
}

size_t npuq_npy_string_header(size_t length, char header[NPUQ_NPY_HEADER_SIZE])
{
	char code[CODE_SIZE];

	snprintf(code, sizeof(code), "|S%zu", length);
	return format_header(header, code, (struct npuq_shape){});
}

static int write_slab(const struct npuq_plan *plan, const uint8_t *values, size_t count, void *file)
{
	size_t bytes = npuq_encoding_bytes(plan->encoding);
	float *widened;
	int ret = 0;

	if (numpy_code(plan))
		return npuq_file_write(file, values, count * bytes);
	widened = malloc(WIDENED_AT_ONCE * sizeof(*widened));
	if (!widened)
		return npuq_fail_nomem();
	for (size_t done = 0; done < count && !ret; done += WIDENED_AT_ONCE) {
		size_t length = MIN(count - done, WIDENED_AT_ONCE);

		npuq_kernels()->to_floats(plan->encoding, values + done * bytes, length, widened);
		ret = npuq_file_write(file, widened, length * sizeof(*widened));
	}
	free(widened);
	return ret;
}

int npuq_tensor_save_npy(const struct npuq_tensor *tensor, enum npuq_order order, const char *path,
			 uint32_t flags)
{
	struct npuq_file *file;
	struct npuq_plan plan;
	int ret;

	ret = npuq_plan_make(tensor, order, &plan);
	if (!ret)
		ret = npuq_file_create(path, flags, &file);
	if (ret)
		return ret;
	ret = write_header(file, &plan);
	if (!ret)
		ret = npuq_plan_scan(&plan, write_slab, file);
	if (!ret)
		return npuq_file_commit(file);
	npuq_file_discard(file);
	return ret;
}

bool npuq_is_npy(struct npuq_bytes file)
{
	return bytes_start_with(file, MAGIC);
}

/* The text of @key's value in the header, which is a Python dictionary; or "". */
static const char *value_of(const char *header, const char *key)
{
	const char *found = strstr(header, key);

	return found ? found + strlen(key) + strspn(found + strlen(key), "'\": ") : "";
}

static int parse_type(const char *code, enum npuq_dtype *dtype)
{
	static const char kinds[] = "fiucb";
	static const char *const words[] = { "float", "int", "uint", "complex", "bool" };
	int length = (int)strcspn(code, "'\"");
	const char *kind = length >= 3 ? strchr(kinds, code[1]) : NULL;
	unsigned long bytes = kind ? strtoul(code + 2, NULL, 10) : 0;
	char name[32];

	if (bytes > 1 && *code == '>')
		return npuq_fail(-ENOTSUP, "the array is big-endian; save it as '<%.*s'",
				 length - 1, code + 1);
	if (bytes && bytes <= 16) {
		/* A precision of 0 prints nothing for the 0 that stands for bool's size. */
		snprintf(name, sizeof(name), "%s%.0lu", words[kind - kinds],
			 *kind == 'b' ? 0 : 8 * bytes);
		if (!npuq_dtype_parse(name, dtype))
			return 0;
	}
	return npuq_fail(-ENOTSUP, "numpy's type '%.*s' is not a number that npuq reads", length,
			 code);
}

static int parse_shape(const char *text, struct npuq_npy *npy)
{
	size_t rank = 0;
	char *end;

	if (*text++ != '(')
		return npuq_fail(-EBADMSG, "the .npy header has no shape");
	for (; isdigit((unsigned char)*text) && rank < NPUQ_NPY_MAX_RANK; rank++) {
		npy->dims[rank] = strtoll(text, &end, 10);
		text = end + strspn(end, "L, ");
	}
	if (*text != ')')
		return npuq_fail(-EBADMSG, "the .npy header's shape is malformed");
	npy->tensor.shape = (struct npuq_shape){ npy->dims, rank };
	return 0;
}

static int copy_into_c_order(struct npuq_npy *npy)
{
	struct npuq_shape shape = npy->tensor.shape;
	struct npuq_plan plan;
	uint64_t step = 1;
	int ret;

	if (shape.rank > NPUQ_MAX_RANK)
		return npuq_fail(-ENOTSUP, "an array in Fortran order may have %d dimensions",
				 NPUQ_MAX_RANK);
	ret = npuq_plan_make(&npy->tensor, NPUQ_ORDER_DEVICE, &plan);
	if (ret || !plan.view.elements)
		return ret;
	for (size_t i = 0; i < shape.rank; step *= shape.dims[i++])
		plan.axes[plan.axis_count++] =
			(struct npuq_axis){ shape.dims[i], step, shape.dims[i] };
	npuq_plan_simplify(&plan);
	npy->tensor.data = npuq_plan_fetch(&plan, 0, plan.view.elements, &npy->copy);
	return npy->tensor.data ? 0 : npuq_fail_nomem();
}

/* Copies the header's text, and leaves what follows it in @file. */
static int take_header(struct npuq_bytes *file, char header[NPUQ_NPY_HEADER_SIZE])
{
	size_t start = PREFIX_SIZE, length = 0;

	if (file->size > MAGIC_SIZE && file->data[MAGIC_SIZE] > 1)
		start += 2;
	for (size_t i = start; start <= file->size && i-- > MAGIC_SIZE + 2;)
		length = length << 8 | file->data[i];
	if (start + length > file->size)
		return npuq_fail(-EBADMSG, "cut short within its .npy header");
	*(char *)mempcpy(header, file->data + start, npuq_min(length, NPUQ_NPY_HEADER_SIZE - 1)) =
		0;
	*file = (struct npuq_bytes){ file->data + start + length, file->size - start - length };
	return 0;
}

int npuq_npy_parse_as(struct npuq_bytes file, const struct npuq_tensor_desc *desc,
		      struct npuq_npy *npy)
{
	struct npuq_tensor *tensor = &npy->tensor;
	char header[NPUQ_NPY_HEADER_SIZE];
	int ret = take_header(&file, header);

	if (ret)
		return ret;
	*npy = (struct npuq_npy){ .tensor = { .format = NPUQ_FORMAT_ND,
					      .original_format = NPUQ_FORMAT_RESERVED,
					      .data = file.data } };
	if (desc) {
		tensor->dtype = desc->dtype;
		tensor->format = desc->format;
		tensor->shape = (struct npuq_shape){ npy->dims, desc->shape.rank };
		memcpy(npy->dims, desc->shape.dims, desc->shape.rank * sizeof(*npy->dims));
	} else {
		ret = parse_type(value_of(header, "descr"), &tensor->dtype);
		if (!ret)
			ret = parse_shape(value_of(header, "shape"), npy);
		if (ret)
			return ret;
	}
	if (npuq_tensor_size(tensor->dtype, npy->dims, tensor->shape.rank, &tensor->size) ||
	    tensor->size > file.size)
		return npuq_fail(-EBADMSG,
				 "cut short: its shape needs more than the %zu bytes left",
				 file.size);
	npy->unread = file.size - tensor->size;
	return !desc && *value_of(header, "fortran_order") == 'T' ? copy_into_c_order(npy) : 0;
}

int npuq_npy_parse_string(struct npuq_bytes file, struct npuq_bytes *string, bool *wide)
{
	char header[NPUQ_NPY_HEADER_SIZE];
	const char *code;
	int ret = take_header(&file, header);

	if (ret)
		return ret;
	code = value_of(header, "descr");
	*wide = !strncmp(code, "<U", 2);
	if ((!*wide && strncmp(code, "|S", 2) != 0) ||
	    strtoull(code + 2, NULL, 10) * (*wide ? sizeof(uint32_t) : 1) != file.size)
		return npuq_fail(-ENOTSUP, "it is not one string; save json.dumps() of the object");
	*string = file;
	return 0;
}
