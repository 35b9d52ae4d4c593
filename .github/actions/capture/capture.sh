#!/usr/bin/env bash
# Runs the capture. However it ends, the receipt becomes outputs, and the state folder gets what a resume needs.
set -euo pipefail

arguments=(--commits)
if [[ -n $RESUME_FROM ]]; then
  git apply --3way --allow-empty "$RESUME_FROM/wiki.patch"
  arguments=(--resume "$RESUME_FROM/session.log")
fi

state=$(mktemp -d "$RUNNER_TEMP/almanac.XXXXXX")
status=0
almanac capture "${arguments[@]}" | tee "$state/progress.txt" || status=$?

receipt='^\[(done|failed)\] ([0-9]+) pages?, cost: \$?([0-9.]+|unknown), turns: [0-9]+(, session: (.+))?$'
if [[ $(tail -n 1 "$state/progress.txt") =~ $receipt ]]; then
  session=${BASH_REMATCH[5]}
  {
    echo "pages=${BASH_REMATCH[2]}"
    echo "cost=${BASH_REMATCH[3]}"
    echo "session=$session"
  } >>"$GITHUB_OUTPUT"
  if [[ -n $session ]]; then
    cp ".almanac/.capture-$session.log" "$state/session.log"
    # A scratch index, so that new pages are in the patch and the checkout's own index is left alone.
    export GIT_INDEX_FILE=$state/index
    git read-tree HEAD
    git add --all -- .almanac
    [[ ! -d almanac ]] || git add --all -- almanac
    git diff --cached --binary HEAD >"$state/wiki.patch"
    rm "$GIT_INDEX_FILE"
    echo "state=$state" >>"$GITHUB_OUTPUT"
  fi
fi
exit "$status"
