# SPDX-License-Identifier: GPL-2.0-only OR MIT

# The Debian 12 packages that each goal needs. A goal with no list here installs nothing.
build_packages := gcc libc6-dev pkgconf protobuf-c-compiler
build_packages += libjansson-dev libprotobuf-c-dev liburing-dev
build_packages += libxxhash-dev
build_packages += uuid-dev
build_packages += libncurses-dev
build_packages += libssl-dev
build_packages += libzip-dev

python_packages := $(build_packages) python3-dev python3-numpy
linux_packages := xz-utils
kbuild_packages := libelf1
test_packages := $(build_packages) $(linux_packages) mawk zlib1g-dev
guest_packages := $(build_packages) $(kbuild_packages) qemu-system-x86

check-native_packages := $(test_packages)
check-native_packages += python3-numpy
check-native_packages += cmake g++ help2man man-db
check-native_packages += tmux
check-native_packages += iproute2 libucx-dev nftables
check-native_packages += $(python_packages) mypy patchelf python3-pip python3-pytest
check-native_packages += python3-torch python3-torchvision
check-threads_packages := $(check-native_packages)
check-kills_packages := $(test_packages)
check-soak_packages := $(test_packages)
check-aarch64_packages := $(check-native_packages) gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
check-host_packages := $(test_packages)
check-vm_packages := $(test_packages) $(guest_packages)
check-other-guests_packages := $(check-vm_packages)
check-browser_packages := $(test_packages) chromium
check-model_packages := gcc libc6-dev mawk spin
check-fuzz_packages := $(check-native_packages) clang libclang-rt-dev
check-limits_packages := $(test_packages) python3
check_packages := $(check-native_packages) $(check-vm_packages) $(check-model_packages)
check-deep_packages := $(check_packages) $(check-browser_packages)
check-deep_packages += $(check-aarch64_packages) $(check-fuzz_packages)

kernel_build_packages := $(linux_packages) gcc libc6-dev bc bison flex libelf-dev
check-debug-kernel_packages := $(check-vm_packages) $(kernel_build_packages)
check-module-arm64_packages := $(kernel_build_packages) gcc-aarch64-linux-gnu
check-deep_packages += $(check-debug-kernel_packages) $(check-module-arm64_packages)

demo_packages := $(build_packages) dataset-fashion-mnist zlib1g-dev
demo-python_packages := $(demo_packages) $(python_packages)
demo-serve_packages := $(demo-python_packages) python3-torch
demo-trace_packages := $(demo_packages)
demo-vm_packages := $(demo_packages) $(guest_packages)
demo-hosts_packages := $(demo_packages) iproute2 libucx-dev mount

bench_packages := $(build_packages) python3-numpy
bench_packages += $(python_packages) python3-torchvision python3-zmq
bench_packages += iceoryx libdpdk-dev libiceoryx-binding-c-dev libucx-dev libzmq3-dev
bench_packages += iperf3 mawk ucx-utils
bench_packages += liblttng-ust-dev lttng-tools
bench-vm_packages := $(bench_packages) $(guest_packages)
chart_packages := python3-matplotlib

lint_packages := $(bench_packages) $(linux_packages) $(kbuild_packages) zlib1g-dev
lint_packages += flake8 mypy
lint_packages += clang-format clang-tidy perl shellcheck sparse

install_packages := $(build_packages) help2man
build-deps_packages := $(install_packages)
deb_packages := $(install_packages) build-essential debhelper dh-dkms libucx-dev
check-pythons_packages := $(build_packages) mawk
check-frameworks_packages := $(check-pythons_packages)
wheel_packages := $(build_packages) patchelf python3-dev
check-packages_packages := $(deb_packages) $(wheel_packages) $(guest_packages) cpio debootstrap git
check-deep_packages += $(check-packages_packages)

# Installing as the makefiles are read puts it ahead of every recipe, even with -j.
wanted_packages := $(sort $(foreach goal,$(MAKECMDGOALS),$($(goal)_packages)))
dry_run := $(findstring n,$(firstword -$(MAKEFLAGS)))
ifneq ($(if $(dry_run),,$(wanted_packages)),)
$(shell tools/scripts/install-packages $(wanted_packages) >&2)
ifneq ($(.SHELLSTATUS),0)
$(error Cannot go on without those packages)
endif
endif
