#!/bin/sh
# The second half of `git pull`: merges or rebases onto what has just been fetched.
set -eu
fetched=$(git rev-parse --git-path FETCH_HEAD)
commits=$(cut -f 1,2 "$fetched" | grep -v not-for-merge) || {
    echo 'There is nothing to pull: the branch has no upstream. Name a remote and a branch.' >&2
    exit 1
}
# shellcheck disable=SC2086 # One word for each commit.
exec git pull "$@" . $commits
