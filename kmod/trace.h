/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM npuq

#if !defined(NPUQ_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define NPUQ_TRACE_H

#include <linux/tracepoint.h>

#include "member.h"

DECLARE_EVENT_CLASS(npuq_member,
	TP_PROTO(const struct npuq_group *group, u32 member, bool died),
	TP_ARGS(group, member, died),
	TP_STRUCT__entry(__array(char, group, NPUQ_GROUP_NAME_SIZE)
			 __field(u32, member)
			 __field(bool, died)),
	TP_fast_assign(memcpy(__entry->group, group->name, NPUQ_GROUP_NAME_SIZE);
		       __entry->member = member;
		       __entry->died = died;),
	TP_printk("group=%s member=%u%s", __entry->group, __entry->member,
		  __entry->died ? " died" : ""));

DEFINE_EVENT(npuq_member, npuq_member_join,
	TP_PROTO(const struct npuq_group *group, u32 member, bool died),
	TP_ARGS(group, member, died));

DEFINE_EVENT(npuq_member, npuq_member_leave,
	TP_PROTO(const struct npuq_group *group, u32 member, bool died),
	TP_ARGS(group, member, died));

/* Only messages that pass through the kernel: the library moves its own without a system call. */
DECLARE_EVENT_CLASS(npuq_message,
	TP_PROTO(const struct npuq_member *member, u32 queue, const struct npuq_ioc_mbuf *mbuf),
	TP_ARGS(member, queue, mbuf),
	TP_STRUCT__entry(__array(char, group, NPUQ_GROUP_NAME_SIZE)
			 __field(u32, member)
			 __field(u32, queue)
			 __field(u64, length)),
	TP_fast_assign(memcpy(__entry->group, member->view.group->name, NPUQ_GROUP_NAME_SIZE);
		       __entry->member = member->view.shm.member;
		       __entry->queue = queue;
		       __entry->length = mbuf->length;),
	TP_printk("group=%s member=%u queue=%u length=%llu", __entry->group, __entry->member,
		  __entry->queue, __entry->length));

DEFINE_EVENT(npuq_message, npuq_enqueue,
	TP_PROTO(const struct npuq_member *member, u32 queue, const struct npuq_ioc_mbuf *mbuf),
	TP_ARGS(member, queue, mbuf));

DEFINE_EVENT(npuq_message, npuq_dequeue,
	TP_PROTO(const struct npuq_member *member, u32 queue, const struct npuq_ioc_mbuf *mbuf),
	TP_ARGS(member, queue, mbuf));

TRACE_EVENT(npuq_report,
	TP_PROTO(kuid_t owner, const struct npuq_fault *fault, int result),
	TP_ARGS(owner, fault, result),
	TP_STRUCT__entry(__field(uid_t, owner)
			 __field(u32, device)
			 __field(u32, stream)
			 __field(u32, task)
			 __field(u32, error_code)
			 __field(int, result)),
	TP_fast_assign(__entry->owner = from_kuid(&init_user_ns, owner);
		       __entry->device = fault->device;
		       __entry->stream = fault->stream;
		       __entry->task = fault->task;
		       __entry->error_code = fault->error_code;
		       __entry->result = result;),
	TP_printk("device=%u stream=%u task=%u error_code=%u result=%d owner=%u",
		  __entry->device, __entry->stream, __entry->task, __entry->error_code,
		  __entry->result, __entry->owner));

TRACE_EVENT(npuq_record,
	TP_PROTO(const struct npuq_group *group, const struct npuq_record *record),
	TP_ARGS(group, record),
	TP_STRUCT__entry(__array(char, group, NPUQ_GROUP_NAME_SIZE)
			 __field(u64, id)
			 __field(u32, cause)
			 __field(u32, member)
			 __field(u32, tensors)),
	TP_fast_assign(memcpy(__entry->group, group->name, NPUQ_GROUP_NAME_SIZE);
		       __entry->id = record->id;
		       __entry->cause = record->cause;
		       __entry->member = record->member;
		       __entry->tensors = record->tensor_count;),
	TP_printk("group=%s id=%llu cause=%u member=%u tensors=%u", __entry->group, __entry->id,
		  __entry->cause, __entry->member, __entry->tensors));

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH kmod
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
