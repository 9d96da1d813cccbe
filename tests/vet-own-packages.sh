#!/bin/sh
# A tool for `go vet -vettool` that leaves dependencies alone. go vet would first analyse every one of
# them for facts, which for Kubernetes takes minutes. Types are still checked against Go's build cache.
set -eu
for last; do :; done
case $last in
-V=full) echo "vet version $("$VET" -V=full | cut -d' ' -f3)-own-packages" ;; # keeps cached results apart
*.cfg) grep -q '"VetxOnly": true' "$last" || exec "$VET" "$@" ;;
*) exec "$VET" "$@" ;;
esac
