#!/bin/sh
# Usage: load-history.sh FOLDER DATA
# Turns the files of `otel-pi backfill --metrics FOLDER` into blocks in Prometheus's data folder,
# and deletes them. Loading a file again changes no query's result.
set -eu

staging=$2/history.loading
for file in "$1"/*.om; do
    [ -e "$file" ] || continue
    # Made apart, so that Prometheus never sees half a block.
    rm -rf "$staging"
    promtool tsdb create-blocks-from --max-block-duration=1458h openmetrics "$file" "$staging"
    for meta in "$staging"/*/meta.json; do
        mv "${meta%/*}" "$2"
    done
    rm -r "$staging" "$file"
done
