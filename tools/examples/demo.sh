#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only OR MIT
#
# Sends Fashion-MNIST's test images through three processes, and kills the last one halfway.
# Usage: demo.sh DATASET OUT [COUNT], with npuq and the examples on $PATH.
# $FASHION_NORMALISE names another program for the second stage.
set -eu
dataset=$1 out=$2 count=${3:-10000}
stages=
export NPUQ_GROUP="${DEMO_GROUP:-demo-$$}"
# Where the stages write exception dumps themselves, if $NPUQ_DUMP_CONFIG tells them to.
export ASCEND_DUMP_PATH="$out"

fashion-train "$dataset" "$out/weights"
# Deep enough to keep every result until the report.
npuq queue create results --depth $((count + 1))
trap 'kill $stages 2>/dev/null || :; npuq group remove "$NPUQ_GROUP"' EXIT

echo "Sending $count images: read -> normalise -> classify"
fashion-read "$dataset" "$count" &
stages=$!
"${FASHION_NORMALISE:-fashion-normalise}" &
stages="$stages $!"

# This classifier hangs inside an operator, and says when.
fashion-classify "$out/weights" $((count / 2)) | {
	read -r pid
	echo "Killing the classifier, pid $pid, with SIGKILL, and starting another"
	kill -KILL "$pid"
}
fashion-classify "$out/weights"
for stage in $stages; do
	wait "$stage"
done
stages=

echo
fashion-report "$dataset" "$count" "$out"
echo
npuq dump show "$out/extra-info"
