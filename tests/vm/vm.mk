# SPDX-License-Identifier: GPL-2.0-only OR MIT

# A guest is a kernel and a build of the module for it. All kernels but "debug" are Debian's.
KERNELS ?= 6.1 6.12 6.1-no-uring-cmd
first_kernel := $(firstword $(KERNELS))
other_kernels := $(filter-out $(first_kernel),$(KERNELS))
kernel_flavour_6.1 := cloud-amd64
kernel_flavour_6.12 := 6.12-cloud-amd64
kernel_of = $(deps)/kernel-$(firstword $(subst -, ,$(1)))

$(deps)/kernel-%/vmlinuz:
	@tools/scripts/fetch-deps kernel $(@D) $(kernel_flavour_$*)

$(deps)/linux-source:
	@tools/scripts/fetch-deps linux-source $@

# Builds Linux in folder $(1) with the settings in $(2), and arguments $(3).
build_kernel = $(kernel_environment) tests/vm/build-kernel $(deps)/linux-source $(1) $(2) $(3)

$(deps)/kernel-debug/vmlinuz: tests/vm/debug.config | $(deps)/linux-source
	@echo "Building the debug kernel, which takes some minutes"
	+@$(call build_kernel,$(@D)/headers,tests/vm/debug.config,bzImage modules)
	@cp $(@D)/headers/arch/x86/boot/bzImage $@

$(deps)/busybox:
	@tools/scripts/fetch-deps busybox $@

$(O)/module/%/npuq.ko: $(module_sources)
	+@$(call kbuild,$(@D),$(call kernel_of,$*)/headers,NPUQ_TEST_DRIVER=m \
		$(if $(filter %-no-uring-cmd,$*),NPUQ_NO_URING_CMD=1) \
		CONFIG_DEBUG_INFO_BTF_MODULES= $(kbuild_checks))
	@touch $@

$(O)/module/debug/npuq.ko: $(deps)/kernel-debug/vmlinuz

# x86 forgives a misaligned atomic, and arm64 does not. Trace events are misaligned by design.
$(O)/module/debug/npuq.ko: kbuild_checks = KCFLAGS=-fsanitize=alignment \
	CFLAGS_kmod/device.o=-fno-sanitize=alignment

guest_parts = $(deps)/busybox $(1:%=$(O)/module/%/npuq.ko)
$(foreach kernel,$(sort 6.1 6.12 6.1-no-uring-cmd debug $(KERNELS)), \
	$(eval $(O)/module/$(kernel)/npuq.ko: | $(call kernel_of,$(kernel))/vmlinuz))

.PHONY: guest first-guest other-guests
guest: first-guest other-guests
first-guest: all $(call guest_parts,$(first_kernel))
other-guests: all $(call guest_parts,$(other_kernels))

arm64 := ARCH=arm64 CROSS_COMPILE=aarch64-linux-gnu-

$(deps)/arm64-%/prepared: tests/vm/arm64.config | $(deps)/linux-source
	@mkdir -p $(@D) && echo CONFIG_ARM64_$*_PAGES=y | cat tests/vm/arm64.config - >$(@D)/settings
	+@$(call build_kernel,$(@D),$(@D)/settings,$(arm64) modules_prepare)
	@touch $@

# Without a kernel to link against, modpost can only say that every symbol is missing.
$(O)/module/arm64-%/npuq.o: $(module_sources) | $(deps)/arm64-%/prepared
	+@$(call kbuild,$(@D),$(deps)/arm64-$*,$(arm64) W=1 KCFLAGS=-Werror,npuq.o)
	@echo "The module compiles for arm64 with $* pages"

.PHONY: check-module-arm64 check-debug-kernel
check-module-arm64: $(O)/module/arm64-4K/npuq.o $(O)/module/arm64-64K/npuq.o

# After the other guests, whose programs it shares.
check-debug-kernel: | $(if $(check_if_deep),check-other-guests)
	@NPUQ_TEST_SECONDS=1800 $(MAKE) check-vm KERNELS=debug

check-deep: check-module-arm64 check-debug-kernel
