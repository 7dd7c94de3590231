# SPDX-License-Identifier: GPL-2.0-only OR MIT

# For install_test. The umask and the folders are not the usual ones, to show that they may differ.
.PHONY: stage check-packages check-pythons check-frameworks
stage: all
	@rm -rf $(O)/stage && umask 077 && $(MAKE) -s install install-dkms DESTDIR=$(O)/stage \
		PREFIX=/opt/npuq LIBDIR=/opt/npuq/lib64 LDFLAGS='$(LDFLAGS) $(old_search_tag)'

$(O)/selftests/release/install_test: | stage

check-packages: deb wheel $(deps)/kernel-6.1/vmlinuz
	$(if $(filter 0,$(shell id -u)),,sudo) tests/packages/run $(O) $(deps)/kernel-6.1

# Takes a name, and the versions for conda-forge.
run_python = $(call run_script,python-$(1),tests/packages/in-python $(O) $(deps)/python-$(1) $(2))

check-pythons: all
	@$(call report,$(call run_python,oldest,python=3.9 numpy=1) \
		$(call run_python,newest,python=3.14 numpy=2))

# Debian's PyTorch is old, and it has no ONNX Runtime.
check-frameworks: export PYTHON_TESTS = $(patsubst %,tests/selftests/python/%_test.py,dlpack onnx op torch)
check-frameworks: all
	@$(call report,$(call run_python,frameworks,python=3.13 ml_dtypes onnx onnxruntime \
		pytorch-cpu torchvision))

check-deep: check-packages check-pythons check-frameworks
