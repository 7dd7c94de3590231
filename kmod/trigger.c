// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <linux/sizes.h>
#include <linux/slab.h>

#include "core/records.h"
#include "device.h"
#include "trace.h"
#include "trigger.h"

void npuq_shm_recorded(struct npuq_shm *shm, const struct npuq_record *record)
{
	trace_npuq_record(npuq_view_of(shm)->group, record);
}

static int copy_in(struct npuq_shm *shm, struct npuq_extent to, u64 address)
{
	char *bytes = npuq_shm_at(shm, to.offset, to.size);

	for (u64 done = 0; bytes && done < to.size; done += SZ_1M)
		if (npuq_should_give_up() ||
		    copy_from_user(bytes + done, u64_to_user_ptr(address + done),
				   min_t(u64, to.size - done, SZ_1M)))
			return -EFAULT;
	return bytes ? 0 : -EFAULT;
}

int npuq_ioctl_trigger(struct npuq_member *member, void *data)
{
	struct npuq_ioc_trigger *request = data;
	const char __user *element = u64_to_user_ptr(request->tensors);
	struct npuq_ioc_tensor *tensors;
	int ret = 0;

	if (request->tensor_count > NPUQ_MAX_TENSORS)
		return -E2BIG;
	if (request->tensor_count && (request->member || !npuq_is_stride(request->tensor_stride)))
		return -EINVAL;
	tensors = kvcalloc(NPUQ_MAX_TENSORS, sizeof(*tensors), GFP_KERNEL_ACCOUNT);
	if (!tensors)
		return -ENOMEM;
	for (u32 i = 0; !ret && i < request->tensor_count; i++, element += request->tensor_stride)
		ret = copy_struct_from_user(&tensors[i], sizeof(*tensors), element,
					    request->tensor_stride);
	if (!ret)
		ret = npuq_capture_request(&member->view.shm, request, tensors, copy_in);
	kvfree(tensors);
	return ret;
}

int npuq_ioctl_record_read(struct npuq_member *member, void *data)
{
	struct npuq_ioc_record_read *request = data;
	struct npuq_shm *shm = &member->view.shm;
	bool removed = npuq_shm_is_removed(shm);
	const struct npuq_record *record;

	if (request->flags & ~NPUQ_READ_RETRY || request->size < sizeof(record->id) || request->size > SZ_1M)
		return -EINVAL;
	record = npuq_records_claim(shm, request->flags);
	if (!record)
		return removed ? -EIDRM : -ENODATA;
	if (!npuq_copy_out(u64_to_user_ptr(request->record), request->size, record,
			   sizeof(*record)))
		return 0;
	npuq_records_ack(shm, &(struct npuq_ioc_record_ack){ record->id, NPUQ_ACK_KEEP });
	return -EFAULT;
}

int npuq_ioctl_record_ack(struct npuq_member *member, void *data)
{
	struct npuq_shm *shm = &member->view.shm;

	return npuq_patiently(shm, npuq_records_ack(shm, data));
}
