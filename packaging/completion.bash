# shellcheck shell=bash
eval "$(operator completions bash)"
