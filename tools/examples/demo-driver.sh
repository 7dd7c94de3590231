#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only OR MIT
#
# Shows a driver's fault ending in a named dump. It needs npuq.ko and toy_npu.ko.
# Usage: demo-driver.sh DATASET OUT, with npuq and the examples on $PATH.
set -eu
dataset=$1 out=$2
export NPUQ_GROUP="demo-driver-$$"
# Without dump settings, the record waits for a collector.
unset NPUQ_DUMP_CONFIG

npuq group create "$NPUQ_GROUP" --size 16M
trap 'npuq group remove "$NPUQ_GROUP"' EXIT

echo
echo "Sending images to an accelerator's driver, one of them all black"
fashion-accelerate "$dataset"
npuq collect --once --out "$out"
echo
npuq dump show "$out"/extra-info/data-dump/0/RealDiv.stretch_contrast.*
