/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The stand-in's calls that an application makes. Each of its models has one input, of 2x3 floats. */
#ifndef NPUQ_TESTS_MODELS_H
#define NPUQ_TESTS_MODELS_H

#include "ascendcl.h"

enum {
	LOAD_TYPE = 1,
	MODEL_PATH,
	MODEL_BYTES,
	MODEL_SIZE
};
enum {
	FROM_FILE = 1,
	FROM_MEMORY = 3
};

/* A data buffer is the description of its tensor. */
struct dataset {
	struct aclTensorDesc *buffers;
	size_t count;
};

int aclInit(const char *settings);
int aclrtSetDevice(int32_t device);
int aclrtSetExceptionInfoCallback(callback_fn callback);
int aclrtSynchronizeStream(void *stream);
int aclrtSynchronizeStreamWithTimeout(void *stream, int32_t timeout_ms);
int aclrtSynchronizeDevice(void);

int aclmdlLoadFromFile(const char *path, uint32_t *id);
int aclmdlLoadFromFileWithMem(const char *path, uint32_t *id, void *work, size_t work_size,
			      void *weights, size_t weights_size);
int aclmdlLoadFromMem(const void *bytes, size_t size, uint32_t *id);
int aclmdlLoadFromMemWithMem(const void *bytes, size_t size, uint32_t *id, void *work,
			     size_t work_size, void *weights, size_t weights_size);
int aclmdlSetConfigOpt(void *config, int option, const void *value, size_t size);
int aclmdlLoadWithConfig(const void *config, uint32_t *id);
int aclmdlDestroyConfigHandle(void *config);
int aclmdlUnload(uint32_t id);

int aclmdlExecute(uint32_t id, const struct dataset *inputs, struct dataset *outputs);
int aclmdlExecuteAsync(uint32_t id, const struct dataset *inputs, struct dataset *outputs,
		       void *stream);
int aclmdlExecuteV2(uint32_t id, const struct dataset *inputs, struct dataset *outputs,
		    void *stream, const void *settings);
int aclmdlExecuteAsyncV2(uint32_t id, const struct dataset *inputs, struct dataset *outputs,
			 void *stream, const void *settings);

#endif
