#!/bin/sh
# Clones in $TMPDIR, and then moves the clone to $REPOS/$NAME. With secrets, that folder is this command's alone,
# so no other can edit the new config.
set -eu
[ -z "${SECRETS_DIR-}" ] || export HOME="$TMPDIR"
mkdir -p "$REPOS"
new=$(mktemp -d "$TMPDIR/clone.XXXXXX")
trap 'rm -rf "$new"' EXIT
git clone --quiet "$@" "$new/$NAME"
mv "$new/$NAME" "$REPOS/"
