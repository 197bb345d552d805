#!/bin/sh
# Runs the benchmark on journaled ext4 and then on XFS, each a new image on a
# loop mount that only this script can see. It needs root.
#
#   ./loop.sh DIR [FLAG...]
#
# The images go in DIR and are removed. The flags are the benchmark's; without
# -only, the rows that write are run. IMAGE_SIZE (8G) bounds each sparse image.
set -eu

if [ $# -lt 1 ] || [ ! -d "$1" ]; then
	echo "usage: $0 DIR [FLAG...], where DIR exists" >&2
	exit 2
fi
if [ "$(id -u)" -ne 0 ]; then
	echo "$0: loop mounts need root" >&2
	exit 1
fi

work=$(mktemp -d "$(realpath "$1")/fsjournal-loop-XXXXXX")
shift
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM
go build -C "$(dirname "$0")" -o "$work/bench" .
mkdir "$work/mount"

for kind in ext4 xfs; do
	truncate -s "${IMAGE_SIZE:-8G}" "$work/image"
	case $kind in
	# Left to itself, ext4 would write its tables out while the first rows run.
	ext4) mkfs.ext4 -q -O has_journal -E lazy_itable_init=0,lazy_journal_init=0 "$work/image" ;;
	xfs) mkfs.xfs -q "$work/image" ;;
	esac
	# The mount and its loop device end with the namespace, however the run ends.
	# shellcheck disable=SC2016
	unshare -m sh -euc '
		work=$1
		shift
		mount -o loop "$work/image" "$work/mount"
		exec "$work/bench" -only "^(store-|update-|commit|record)" "$@" -dir "$work/mount"
	' sh "$work" "$@"
	rm "$work/image"
done
