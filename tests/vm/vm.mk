# SPDX-License-Identifier: GPL-2.0-only OR MIT

# A guest is one of Debian's kernels and a build of the module for it.
KERNELS ?= 6.1 6.12 6.1-no-uring-cmd
kernel_flavour_6.1 := cloud-amd64
kernel_flavour_6.12 := 6.12-cloud-amd64
kernel_of = $(deps)/kernel-$(firstword $(subst -, ,$(1)))

$(deps)/kernel-%/vmlinuz:
	@tools/scripts/fetch-deps kernel $(@D) $(kernel_flavour_$*)

$(deps)/busybox:
	@tools/scripts/fetch-deps busybox $@

$(O)/module/%/npuq.ko: $(module_sources)
	+@$(call kbuild,$(@D),$(call kernel_of,$*)/headers,NPUQ_TEST_DRIVER=m \
		$(if $(filter %-no-uring-cmd,$*),NPUQ_NO_URING_CMD=1) \
		CONFIG_DEBUG_INFO_BTF_MODULES= $(kbuild_checks))
	@touch $@

guest_parts = $(deps)/busybox $(1:%=$(O)/module/%/npuq.ko)
$(foreach kernel,6.1 6.12 6.1-no-uring-cmd, \
	$(eval $(O)/module/$(kernel)/npuq.ko: | $(call kernel_of,$(kernel))/vmlinuz))

.PHONY: guest
guest: all $(call guest_parts,$(KERNELS))
