# SPDX-License-Identifier: GPL-2.0-only OR MIT

examples := $(patsubst tools/%.c,$(O)/%,$(wildcard tools/examples/*.c))
DATASET ?= /usr/share/datasets/fashion-mnist

$(O)/examples/%: $(O)/obj/tools/examples/%.o $(library)
	@mkdir -p $(@D)
	$(link) -o $@ $< $(call use_libnpuq,..) $(libs) -lz

.PHONY: examples demo demo-hosts demo-python demo-serve demo-trace demo-vm
examples: all $(examples)

demo-python: export FASHION_NORMALISE := tools/examples/fashion-normalise.py
demo-python: python

demo demo-python: examples
	@rm -rf $(O)/demo && mkdir $(O)/demo
	@tools/scripts/in-scratch $(O) sh tools/examples/demo.sh $(DATASET) $(O)/demo

demo-serve: python
	@rm -rf $(O)/demo-serve && mkdir $(O)/demo-serve
	@tools/scripts/in-scratch $(O) $(PYTHON) -B tools/examples/demo-serve.py $(DATASET) $(O)/demo-serve

demo-trace: examples
	@rm -rf $(O)/demo && mkdir $(O)/demo
	@DEMO_GROUP=demo-$$$$; export DEMO_GROUP; tools/scripts/in-scratch $(O) \
		npuq trace -g $$DEMO_GROUP -o $(O)/demo/trace.json -- \
		sh tools/examples/demo.sh $(DATASET) $(O)/demo
	@echo "Open $(O)/demo/trace.json in Perfetto"

demo-hosts: examples
	@for transport in plaintext tls ucx; do \
		out=$(O)/demo-hosts/$$transport; rm -rf $$out && mkdir -p $$out && \
		tools/scripts/in-scratch $(O) sh tools/examples/demo-hosts.sh $$transport $(DATASET) $$out || exit; \
	done

demo_kernel := $(firstword $(KERNELS))
demo-vm: examples $(call guest_parts,$(demo_kernel))
	@rm -rf $(O)/demo-vm
	@tests/vm/run -k $(demo_kernel) -b $(O) -f $(DATASET) -o $(O)/demo-vm \
		$(if $(NPUQ_DUMP_CONFIG),-f $(NPUQ_DUMP_CONFIG) env NPUQ_DUMP_CONFIG=$(NPUQ_DUMP_CONFIG)) \
		sh -c 'sh "$$0" "$$2" "$$3" && sh "$$1" "$$2" "$$3/driver"' \
		tools/examples/demo.sh tools/examples/demo-driver.sh $(DATASET) $(O)/demo-vm
