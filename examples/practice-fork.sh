#!/bin/sh
# Makes a small git repository with a scheduler that leaks, to try docs/walkthroughs/fork.md on.
#
#   sh practice-fork.sh NEW_FOLDER
#
# The tag last-release is sound, main leaks, and the branch fix, which is checked out, is sound again.
set -eu
plugin=$(cd "$(dirname "$0")/plugin" && pwd)
mkdir "${1:?give the name of a new folder}"
cd "$1"

commit() {
    git add --all
    git -c user.name=Example -c user.email=example@example.com -c commit.gpgSign=false commit --quiet --message "$1"
}

git init --quiet --initial-branch=main
mkdir -p cmd/kube-scheduler
cp "$plugin"/*.go cmd/kube-scheduler
cp "$plugin/go.mod" "$plugin/go.sum" "$plugin/config.yaml" .
echo out/ > .gitignore
commit "Add a scheduler that times its bindings"
git -c tag.gpgSign=false tag last-release

sed '/without this line/d' "$plugin/bindtimer.go" > cmd/kube-scheduler/bindtimer.go
commit "Tidy PostBind"

echo "A scheduler to practise on." > README
commit "Add a README"

git switch --quiet --create fix
cp "$plugin/bindtimer.go" cmd/kube-scheduler
commit "Forget a pod once it is bound"
