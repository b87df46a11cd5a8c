#!/bin/sh
# Prints a repository's folders, its branch and its settings, each ended by a NUL.
set -eu
own=$(git rev-parse --absolute-git-dir)
common=$(git rev-parse --path-format=absolute --git-common-dir)
printf '%s\0' "$own" "$common" "$(git symbolic-ref --quiet --short HEAD || :)"
git config --null --list
