#!/bin/sh
# Runs a program under one diagnostic, and discards what that records.
#
# Usage: diagnosed.sh heaptrack|valgrind|OPTION=VALUE PROGRAM...
set -eu
tool=$1
shift
records=$(mktemp -d)
trap 'rm -rf "$records"' EXIT
case $tool in
heaptrack) env -u LD_PRELOAD -u LD_DEBUG heaptrack --output "$records/trace" "$@" >/dev/null ;;
valgrind) env -u LD_PRELOAD -u LD_DEBUG valgrind --quiet "$@" ;;
*) env TIDEMALLOC_RECORDS="$records" "TIDEMALLOC_$tool" "$@" ;;
esac
