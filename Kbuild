# SPDX-License-Identifier: GPL-2.0-only OR MIT

obj-m += npuq.o
obj-$(NPUQ_TEST_DRIVER) += npuq_test_driver.o toy_npu.o

npuq-y := $(addprefix kmod/,client.o device.o group.o lease.o member.o memory.o queue.o report.o \
	trigger.o view.o watch.o)
npuq-y += $(addprefix runtime/core/,call.o capture.o chain.o event.o evidence.o failure.o heap.o \
	lease.o lease_record.o mbuf.o member.o parts.o queue.o records.o report.o request.o ring.o \
	run.o share.o stream.o tracing.o view.o)
npuq_test_driver-y := tests/vm/test_driver.o
toy_npu-y := tools/examples/driver/toy_npu.o

ccflags-y += -std=gnu11 -I$(src) -I$(src)/runtime

# Distributions backport, so ask the headers and not the version number.
npuq-has = $(shell grep -qsw $(1) $(addprefix $(srctree)/include/linux/,$(2)) && echo y)
npuq-uring-headers := io_uring.h io_uring/cmd.h

ifeq ($(CONFIG_IO_URING)$(call npuq-has,uring_cmd,fs.h)$(NPUQ_NO_URING_CMD),yy)
ccflags-y += -DHAVE_URING_CMD
ccflags-$(call npuq-has,io_uring_cmd,io_uring/cmd.h) += -DHAVE_URING_CMD_HEADER
ccflags-$(call npuq-has,io_uring_sqe_cmd,$(npuq-uring-headers)) += -DHAVE_URING_CMD_SQE
ccflags-$(call npuq-has,issue_flags,$(npuq-uring-headers)) += -DHAVE_URING_CMD_DONE_FLAGS
ccflags-$(call npuq-has,io_uring_cmd_issue_blocking,io_uring/cmd.h) += -DHAVE_URING_CMD_COUNTS
endif
ccflags-$(call npuq-has,vm_flags_set,mm.h) += -DHAVE_VM_FLAGS_SET
