#!/bin/sh
# Runs `git fetch` or `git push` beside the secrets. Git finds config and hooks in its common folder, so
# it gets a private one that shares only the data with $REAL_COMMON_DIR.
set -eu
private=$TMPDIR/common
mkdir "$private"
cat "$SECRETS_DIR/format" >"$private/config"
for name in objects refs logs packed-refs shallow; do
    ln -s "$REAL_COMMON_DIR/$name" "$private/$name"
done
export HOME="$TMPDIR" GIT_DIR="$REAL_GIT_DIR" GIT_COMMON_DIR="$private"

status=0
git "$@" || status=$?

# What git changed in the private folder belongs in the real one: a history made whole, new upstreams.
[ -L "$private/shallow" ] || rm -f "$REAL_COMMON_DIR/shallow"
git config --file "$private/config" --get-regexp '^(branch|remote)\.' | while read -r key value; do
    git config --file "$REAL_COMMON_DIR/config" --replace-all "$key" "$value"
done
exit "$status"
