#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only OR MIT
#
# The demo's stages, unchanged, on two hosts that are network namespaces with a group each. Both
# ends of the channel between them are killed on the way, and so is the classifier.
# Usage: demo-hosts.sh plaintext|tls|ucx DATASET OUT [COUNT], with npuq and the examples on $PATH.
set -eu

if [ -z "${DEMO_ISOLATED:-}" ]; then
	DEMO_ISOLATED=1 exec unshare --map-root-user --net --mount sh "$0" "$@"
fi
transport=$1 dataset=$2 out=$3 count=${4:-10000}
camera="camera-$$" server="server-$$" running=
url=tcp://10.0.0.2:7000 security=--plaintext
case $transport in
tls)
	npuq channel keygen >"$out/key"
	security="--key=$out/key"
	;;
ucx)
	url=ucx://10.0.0.2:7000
	# Shared memory would bypass the wire.
	export UCX_TLS=tcp
	;;
esac
export NPUQ_GROUP="$server" ASCEND_DUMP_PATH="$out"

fashion-train "$dataset" "$out/weights"
npuq group create "$camera"
npuq queue create results --depth $((count + 1))
trap 'kill $running 2>/dev/null || :; npuq group remove "$camera"; npuq group remove "$server"' EXIT

# This shell is the server. Another process holds the camera's namespaces open.
unshare --net --mount sleep 3600 &
holder=$! running=$!
until [ "$(cat "/proc/$holder/comm")" = sleep ]; do sleep 0.01; done
on_camera() {
	NPUQ_GROUP=$camera exec nsenter --target "$holder" --net --mount --wd="$PWD" "$@"
}
# UCX looks for its device in sysfs.
plug_in='mount -t sysfs sysfs /sys && ip link set wire up && ip address add dev wire'
ip link add wire type veth peer name wire netns "$holder"
sh -c "$plug_in 10.0.0.2/24"
(on_camera sh -c "$plug_in 10.0.0.1/24")

start_channel() {
	npuq channel recv normalised "$url" "$security" &
	receiver=$!
	on_camera npuq channel send normalised "$url" "$security" &
	sender=$!
	running="$holder $receiver $sender $stages"
}

echo "Sending $count images: read -> normalise -> $url ($transport) -> classify"
on_camera fashion-read "$dataset" "$count" &
stages=$!
on_camera fashion-normalise &
stages="$stages $!"
start_channel

fashion-classify "$out/weights" $((count / 2)) | {
	read -r pid
	echo "Killing the classifier and both ends of the channel with SIGKILL, and starting others"
	kill -KILL "$pid" "$receiver" "$sender"
}
wait "$receiver" "$sender" 2>/dev/null || :
start_channel
fashion-classify "$out/weights"
for process in $stages; do
	wait "$process"
done
for process in "$sender" "$receiver"; do
	kill "$process"
	wait "$process"
done
running=$holder

echo
fashion-report "$dataset" "$count" "$out"
