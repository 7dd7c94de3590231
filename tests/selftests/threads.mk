# SPDX-License-Identifier: GPL-2.0-only OR MIT

# The native tests under ThreadSanitizer. GCC would warn of each fence, which it does not follow.
# UCX's hooks on mmap() crash beside the sanitizer's.
.PHONY: check-threads
check-threads: | $(deps)/linux
	@$(MAKE) O=$(O)/tsan SANITIZE=thread CFLAGS='$(CFLAGS) -Wno-tsan' all \
		$(call programs_in,$(O)/tsan,$(c_tests))
	@export NPUQ_BACKEND=embedded NPUQ_DEEP= UCX_MEM_EVENTS=no; \
		$(call report,$(call run_build,threads,$(O)/tsan,$(c_tests)))

check-deep: check-threads
