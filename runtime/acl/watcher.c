// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Joining the group of "npuq run", and learning the models that its program loads. */
#include <stdlib.h>

#include <npuq-command.h>
#include <npuq/graph.h>
#include <npuq/queue.h>

#include "acl/attach.h"
#include "acl/execution.h"
#include "acl/watcher.h"
#include "common/array.h"
#include "common/error.h"
#include "exception/model.h"
#include "model/om.h"

enum config_option {
	LOAD_TYPE = 1,
	MODEL_PATH,
	MODEL_BYTES,
	MODEL_SIZE
};
enum load_type {
	FROM_FILE = 1,
	FROM_FILE_WITH_MEMORY = 2,
	FROM_FILE_WITH_QUEUES = 5
};

/* What a program has set for aclmdlLoadWithConfig(), which AscendCL cannot be asked. */
struct config {
	const struct aclmdlConfigHandle *handle;
	size_t load_type;
	char *path;
	struct npuq_bytes bytes;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct npuq_acl_calls acl;
/* Set last. It is never closed, since the program's threads may execute until the process ends. */
static struct npuq_group *_Atomic group;
/* The parent's, until a forked child joins. */
static struct npuq_group *inherited;
/* For each loaded model, its next execution. */
static array_of(struct npuq_acl_launch) models;
static array_of(struct config) configs;

/* A forked child joins for itself, and one of the parent's threads may have been changing these. */
static void start_anew(void)
{
	pthread_mutex_init(&lock, NULL);
	inherited = group ?: inherited;
	group = NULL;
	memset(&models, 0, sizeof(models));
	memset(&configs, 0, sizeof(configs));
}

static __attribute__((constructor)) void watch_forks(void)
{
	pthread_atfork(NULL, NULL, start_anew);
}

static void warn_once(atomic_bool *warned, const char *what)
{
	if (!atomic_exchange(warned, true))
		npuq_log(NPUQ_LOG_WARNING, "%s: %s", what, npuq_last_error());
}

static int join(const char *name)
{
	struct npuq_group_opts existing = { sizeof(existing), NPUQ_OPEN_EXISTING };
	struct npuq_queue *sign = NULL;
	struct npuq_group *joined;
	int ret = npuq_acl_find_calls(&acl, ACL_FOR_RUN);

	npuq_group_close(inherited);
	inherited = NULL;
	if (!ret)
		ret = npuq_group_open(name, &existing, &joined);
	if (ret)
		return ret;
	joined->leaves_records = true;
	ret = npuq_queue_open(joined, NPUQ_RUN_SIGN, NULL, &sign);
	npuq_queue_close(sign);
	if (!ret)
		ret = npuq_acl_attach_for_run(joined);
	if (ret)
		npuq_group_close(joined);
	else
		group = joined;
	return ret;
}

/* Not only after aclInit(), which the program may have looked up behind our back. */
static bool start(void)
{
	static atomic_bool warned;
	const char *name = group ? NULL : getenv(NPUQ_RUN_GROUP);

	if (!name)
		return group;
	pthread_mutex_lock(&lock);
	if (!group && join(name))
		warn_once(&warned, "AscendCL is not watched");
	pthread_mutex_unlock(&lock);
	return group;
}

static void initialized(void)
{
	start();
}

static bool chain_callback(acl_callback_fn callback)
{
	return start() && npuq_acl_chain_callback(callback);
}

static void describe_input(const struct aclmdlDesc *model, size_t index,
			   struct npuq_tensor_desc *to)
{
	int dtype = acl.input_dtype(model, index), format = acl.input_format(model, index);
	struct aclmdlIODims dims;

	if (dtype < 0 || acl.input_dims(model, index, &dims) || dims.rank > NPUQ_MAX_RANK)
		return;
	*to = (struct npuq_tensor_desc){ dtype,
					 format < 0 ? NPUQ_FORMAT_ND : format,
					 { dims.rank } };
	for (size_t i = 0; i < dims.rank; i++)
		to->shape.dims[i] = dims.dims[i];
}

static void describe_inputs(struct npuq_acl_launch *launch)
{
	struct aclmdlDesc *model = acl.create_model_desc ? acl.create_model_desc() : NULL;
	size_t count =
		model && !acl.describe_model(model, launch->model_id) ? acl.input_count(model) : 0;

	for (size_t i = 0; i < ACL_MOST_INPUTS; i++) {
		launch->descs[i].dtype = NPUQ_DT_UNDEFINED;
		if (i < count)
			describe_input(model, i, &launch->descs[i]);
	}
	if (count > ACL_MOST_INPUTS)
		npuq_log(NPUQ_LOG_WARNING, "model %u has %zu inputs; only the first %d are kept",
			 launch->model_id, count, ACL_MOST_INPUTS);
	if (model)
		acl.destroy_model_desc(model);
}

/* Under the lock. */
static struct npuq_acl_launch *find_model(uint32_t id)
{
	for (size_t i = 0; i < models.count; i++)
		if (models.items[i].model_id == id)
			return &models.items[i];
	return NULL;
}

static void unloading(uint32_t id)
{
	struct npuq_acl_launch *found;

	npuq_acl_executions_forget(id);
	pthread_mutex_lock(&lock);
	found = find_model(id);
	if (found) {
		struct npuq_model *model = found->model;
		bool is_loaded_twice = false;

		*found = models.items[--models.count];
		for (size_t i = 0; i < models.count; i++)
			is_loaded_twice |= models.items[i].model == model;
		if (model && !is_loaded_twice)
			npuq_acl_remove_model(model);
		npuq_model_close(model);
	}
	pthread_mutex_unlock(&lock);
}

static void warn_of_no_names(uint32_t id)
{
	npuq_log(NPUQ_LOG_WARNING, "model %u will have the device's names and layouts only: %s", id,
		 npuq_last_error());
}

/* Closes @dbg, which may be null. */
static void add_model(uint32_t id, struct npuq_dbg *dbg)
{
	struct npuq_acl_launch launch = { &acl, group, .model_id = id,
					  .copies_inputs = !getenv(NPUQ_RUN_NO_COPY) };

	/* Resetting a device unloads its models too. */
	unloading(id);
	describe_inputs(&launch);
	pthread_mutex_lock(&lock);
	if (dbg && npuq_acl_add_model(dbg, &launch.model))
		warn_of_no_names(id);
	if (array_push(&models, launch))
		npuq_model_close(launch.model);
	pthread_mutex_unlock(&lock);
	npuq_dbg_close(dbg);
}

static void loaded_file(uint32_t id, const char *path)
{
	struct npuq_dbg *dbg = NULL;

	if (!start())
		return;
	if (npuq_dbg_load(path, &dbg))
		warn_of_no_names(id);
	add_model(id, dbg);
}

static void loaded_bytes(uint32_t id, struct npuq_bytes bytes)
{
	struct npuq_dbg *dbg = NULL;

	if (!start())
		return;
	if (npuq_om_generate(bytes, &dbg))
		warn_of_no_names(id);
	add_model(id, dbg);
}

/* Under the lock. */
static struct config *find_config(const struct aclmdlConfigHandle *handle)
{
	for (size_t i = 0; i < configs.count; i++)
		if (configs.items[i].handle == handle)
			return &configs.items[i];
	return NULL;
}

static void set_option(struct config *config, enum config_option option, const void *value)
{
	switch (option) {
	case LOAD_TYPE:
		config->load_type = *(const size_t *)value;
		break;
	case MODEL_PATH:
		free(config->path);
		config->path = strdup(*(const char *const *)value ?: "");
		break;
	case MODEL_BYTES:
		config->bytes.data = *(const uint8_t *const *)value;
		break;
	case MODEL_SIZE:
		config->bytes.size = *(const size_t *)value;
		break;
	}
}

static void configured(const struct aclmdlConfigHandle *handle, int option, const void *value)
{
	pthread_mutex_lock(&lock);
	if (find_config(handle) || !array_push(&configs, (struct config){ handle }))
		set_option(find_config(handle), option, value);
	pthread_mutex_unlock(&lock);
}

static void loaded_config(uint32_t id, const struct aclmdlConfigHandle *handle)
{
	struct config config = {};

	pthread_mutex_lock(&lock);
	config = *(find_config(handle) ?: &config);
	pthread_mutex_unlock(&lock);
	if (config.load_type == FROM_FILE || config.load_type == FROM_FILE_WITH_MEMORY ||
	    config.load_type == FROM_FILE_WITH_QUEUES)
		loaded_file(id, config.path ?: "");
	else
		loaded_bytes(id, config.bytes);
}

static void destroying_config(const struct aclmdlConfigHandle *handle)
{
	struct config *config;

	pthread_mutex_lock(&lock);
	config = find_config(handle);
	if (config) {
		free(config->path);
		*config = configs.items[--configs.count];
	}
	pthread_mutex_unlock(&lock);
}

/* False for a model that was not seen being loaded. The caller closes @out's model. */
static bool next_launch(uint32_t id, struct npuq_acl_launch *out)
{
	struct npuq_acl_launch *found;

	pthread_mutex_lock(&lock);
	found = find_model(id);
	if (found) {
		*out = *found;
		found->step++;
		if (out->model)
			out->model->references++;
	}
	pthread_mutex_unlock(&lock);
	return found;
}

static struct npuq_acl_execution *executing(uint32_t id, const struct aclmdlDataset *inputs,
					    struct aclrtStream *const *stream)
{
	static atomic_bool warned;
	struct npuq_acl_execution *execution = NULL;
	struct npuq_acl_launch launch;

	if (!start())
		return NULL;
	if (!next_launch(id, &launch)) {
		add_model(id, NULL);
		if (!next_launch(id, &launch))
			return NULL;
	}
	if (npuq_acl_execution_begin(&launch, inputs, stream, &execution))
		warn_once(&warned, "a model's inputs are not kept");
	npuq_model_close(launch.model);
	return execution;
}

static void synchronized(struct aclrtStream *const *stream, uint64_t mark)
{
	if (group && mark)
		npuq_acl_executions_finish(&acl, stream, mark);
}

const struct npuq_acl_watcher *npuq_acl_watcher(const char *version)
{
	static const struct npuq_acl_watcher watcher = {
		.initialized = initialized,
		.chain_callback = chain_callback,
		.loaded_file = loaded_file,
		.loaded_bytes = loaded_bytes,
		.configured = configured,
		.loaded_config = loaded_config,
		.destroying_config = destroying_config,
		.unloading = unloading,
		.executing = executing,
		.executed = npuq_acl_execution_return,
		.synchronizing = npuq_acl_executions_mark,
		.synchronized = synchronized,
	};

	return strcmp(version, NPUQ_VERSION) ? NULL : &watcher;
}
