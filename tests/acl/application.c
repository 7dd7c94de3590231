// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* An AscendCL application that knows nothing of npuq. Usage: application MODEL STEP... */
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <npuq/tensor.h>

#include "models.h"

#define OWN_CALLBACKS_STATUS 42
#define FRAMES 20

static const char *path;
static uint32_t id;
static char model[1 << 16];
static size_t model_size;
static char stream;

/* Frame n is six floats of the value n. */
static float frames[FRAMES][6];
static struct aclTensorDesc buffers[FRAMES];
static struct dataset inputs = { buffers, 1 };

static int succeed(void)
{
	return 0;
}

static int die(void)
{
	return raise(SIGKILL);
}

static void exit_at_fault(struct aclrtExceptionInfo *info)
{
	_exit(OWN_CALLBACKS_STATUS);
}

static void set_up(void)
{
	static const char halves[] = "operand";
	FILE *file = fopen(path, "rb");

	if (!file)
		err(EXIT_FAILURE, "%s", path);
	model_size = fread(model, 1, sizeof(model), file);
	fclose(file);
	for (int n = 0; n < FRAMES; n++) {
		for (int i = 0; i < 6; i++)
			frames[n][i] = (float)n;
		buffers[n] = (struct aclTensorDesc){ .size = sizeof(*frames), .bytes = frames[n] };
	}
	fake_device.op_name = "op";
	fake_device.inputs[0] = fake_device.outputs[0] =
		(struct aclTensorDesc){ NPUQ_DT_FLOAT16, NPUQ_FORMAT_ND, 1,
					{ 4 },		 sizeof(halves), halves };
	fake_device.input_count = fake_device.output_count = 1;
	fake_device.reporter = THREAD_WITHOUT_CONTEXT;
	fake_device.work = succeed;
}

static int load_with_config(size_t type)
{
	const void *bytes = model;
	char config;

	return aclmdlSetConfigOpt(&config, MODEL_PATH, &(const char *){ type == FROM_FILE ? path : "unused.om" }, sizeof(path)) ?:
		       aclmdlSetConfigOpt(&config, MODEL_BYTES, &bytes, sizeof(bytes)) ?:
		       aclmdlSetConfigOpt(&config, MODEL_SIZE, &(size_t){ type == FROM_FILE ? 1 : model_size }, sizeof(size_t)) ?:
		       aclmdlSetConfigOpt(&config, LOAD_TYPE, &type, sizeof(type)) ?:
		       aclmdlLoadWithConfig(&config, &id)			   ?:
		       aclmdlDestroyConfigHandle(&config);
}

/* The child goes on with the steps. */
static int fork_worker(void)
{
	int status;

	if (!fork())
		return 0;
	wait(&status);
	exit(WEXITSTATUS(status));
}

static int call(const char *step)
{
	if (!strcmp(step, "init"))
		return aclInit(NULL) ?: aclrtSetDevice(FAULT_DEVICE);
	if (!strcmp(step, "callback"))
		return aclrtSetExceptionInfoCallback(exit_at_fault);
	if (!strcmp(step, "file"))
		return aclmdlLoadFromFile(path, &id);
	if (!strcmp(step, "file+"))
		return aclmdlLoadFromFileWithMem(path, &id, NULL, 1, NULL, 2);
	if (!strcmp(step, "memory"))
		return aclmdlLoadFromMem(model, model_size, &id);
	if (!strcmp(step, "memory+"))
		return aclmdlLoadFromMemWithMem(model, model_size, &id, NULL, 1, NULL, 2);
	if (!strcmp(step, "config-file"))
		return load_with_config(FROM_FILE);
	if (!strcmp(step, "config-memory"))
		return load_with_config(FROM_MEMORY);
	if (!strcmp(step, "unload"))
		return aclmdlUnload(id);
	if (!strcmp(step, "execute"))
		return aclmdlExecute(id, &inputs, NULL);
	if (!strcmp(step, "execute2"))
		return aclmdlExecuteV2(id, &inputs, NULL, NULL, NULL);
	if (!strcmp(step, "queue"))
		return aclmdlExecuteAsync(id, &inputs, NULL, &stream);
	if (!strcmp(step, "queue2"))
		return aclmdlExecuteAsyncV2(id, &inputs, NULL, &stream, NULL);
	if (!strcmp(step, "wait"))
		return aclrtSynchronizeStream(&stream);
	if (!strcmp(step, "wait-timed"))
		return aclrtSynchronizeStreamWithTimeout(&stream, 1);
	if (!strcmp(step, "wait-device"))
		return aclrtSynchronizeDevice();
	if (!strcmp(step, "fork"))
		return fork_worker();
	errx(EXIT_FAILURE, "no step is named %s", step);
}

/* Returns the status of a call, or 0 for a step that only sets the scene. */
static int take(const char *step)
{
	if (!strcmp(step, "next"))
		inputs.buffers++;
	else if (!strcmp(step, "scrub"))
		memset(model, 0, sizeof(model));
	else if (!strcmp(step, "faulty"))
		fake_device.work = fake_device.execute;
	else if (!strcmp(step, "deadly"))
		fake_device.work = die;
	else if (!strcmp(step, "overflow"))
		fake_device.fault.code = 207003;
	else if (!strcmp(step, "pause"))
		pause();
	else
		return call(step);
	return 0;
}

/* Prints each call that fails, and then ends with 3. */
int run_application(int argc, char **argv)
{
	int result = 0;

	path = argv[1];
	set_up();
	for (int i = 2; i < argc; i++) {
		int status = take(argv[i]);

		if (status) {
			printf("%s: %d\n", argv[i], status);
			fflush(stdout);
			result = 3;
		}
	}
	return result;
}

int main(int argc, char **argv)
{
	return run_application(argc, argv);
}
