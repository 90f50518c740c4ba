#!/bin/sh
# Makes a repository with fixed dates, repacks it on several threads and prints its history.
set -eu
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_SYSTEM=/dev/null
export GIT_AUTHOR_DATE='2020-01-01T00:00:00Z' GIT_COMMITTER_DATE='2020-01-01T00:00:00Z'
git init --quiet --initial-branch=main .
git config user.name test
git config user.email test@example.invalid
for step in $(seq 2 20); do
    seq 1 "$step" 60000 >numbers
    seq "$step" 3000 >"file$((step % 4))"
    git add .
    git commit --quiet --message "Step $step"
done
git repack -adfq --threads=4
git fsck --strict
git log --stat
git blame file0 | cksum
