#!/bin/sh
# Clones where no other command can edit the new config, and then moves the clone to $REPOS/$NAME.
set -eu
[ -z "${SECRETS_DIR-}" ] || export HOME="$TMPDIR"
mkdir -p "$REPOS" "$TMPDIR/new"
git clone --quiet "$@" "$TMPDIR/new/$NAME"
mv "$TMPDIR/new/$NAME" "$REPOS/"
