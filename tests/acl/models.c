// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The part of libacl_mdl.so that loads and runs models. */
#include <stdlib.h>

#include <npuq/tensor.h>

#include "models.h"

#define FIRST_MODEL_ID 7

struct dims {
	char name[128];
	size_t rank;
	int64_t dims[128];
};

int aclmdlLoadWithConfig(const void *config, uint32_t *id)
{
	static uint32_t next_id = FIRST_MODEL_ID;

	*id = next_id++;
	return 0;
}

int aclmdlLoadFromFile(const char *path, uint32_t *id)
{
	return path ? aclmdlLoadWithConfig(NULL, id) : INVALID_PARAMETER;
}

int aclmdlLoadFromMem(const void *bytes, size_t size, uint32_t *id)
{
	return bytes && size ? aclmdlLoadWithConfig(NULL, id) : INVALID_PARAMETER;
}

/* Tests give 1 byte of work memory and 2 of weights, so that a lost argument shows. */
int aclmdlLoadFromFileWithMem(const char *path, uint32_t *id, void *work, size_t work_size,
			      void *weights, size_t weights_size)
{
	return work_size == 1 && weights_size == 2 ? aclmdlLoadFromFile(path, id) :
						     INVALID_PARAMETER;
}

int aclmdlLoadFromMemWithMem(const void *bytes, size_t size, uint32_t *id, void *work,
			     size_t work_size, void *weights, size_t weights_size)
{
	return work_size == 1 && weights_size == 2 ? aclmdlLoadFromMem(bytes, size, id) :
						     INVALID_PARAMETER;
}

int aclmdlSetConfigOpt(void *config, int option, const void *value, size_t size)
{
	return size == sizeof(size_t) ? 0 : INVALID_PARAMETER;
}

int aclmdlDestroyConfigHandle(void *config)
{
	return 0;
}

int aclmdlUnload(uint32_t id)
{
	return 0;
}

int aclmdlExecute(uint32_t id, const struct dataset *inputs, struct dataset *outputs)
{
	return fake_device.work();
}

/* The work is done when the application waits for it. */
int aclmdlExecuteAsync(uint32_t id, const struct dataset *inputs, struct dataset *outputs,
		       void *stream)
{
	return 0;
}

int aclmdlExecuteV2(uint32_t id, const struct dataset *inputs, struct dataset *outputs,
		    void *stream, const void *settings)
{
	return fake_device.work();
}

int aclmdlExecuteAsyncV2(uint32_t id, const struct dataset *inputs, struct dataset *outputs,
			 void *stream, const void *settings)
{
	return 0;
}

size_t aclmdlGetDatasetNumBuffers(const struct dataset *set)
{
	return set->count;
}

struct aclTensorDesc *aclmdlGetDatasetBuffer(const struct dataset *set, size_t index)
{
	return &set->buffers[index];
}

void *aclmdlCreateDesc(void)
{
	return malloc(1);
}

int aclmdlDestroyDesc(void *desc)
{
	free(desc);
	return 0;
}

int aclmdlGetDesc(void *desc, uint32_t id)
{
	return id < FIRST_MODEL_ID ? INVALID_PARAMETER : 0;
}

size_t aclmdlGetNumInputs(const void *desc)
{
	return 1;
}

int aclmdlGetInputDims(const void *desc, size_t index, struct dims *dims)
{
	*dims = (struct dims){ "x", 2, { 2, 3 } };
	return 0;
}

int aclmdlGetInputDataType(const void *desc, size_t index)
{
	return NPUQ_DT_FLOAT;
}

int aclmdlGetInputFormat(const void *desc, size_t index)
{
	return NPUQ_FORMAT_ND;
}
