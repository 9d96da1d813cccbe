#!/bin/sh
# Builds a wheel, installs it in a clean environment, and runs the main job from a folder whose own
# bench/ and reports/ would break anything that imported them.
set -eu
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/source" "$work/user" "$work/user/bench" "$work/user/reports"
cp -R pyproject.toml README.md LICENSE bench reference_impl reports workloads "$work/source"
"$PYTHON" -m build --wheel --outdir "$work/dist" "$work/source" > "$work/build.log" 2>&1 || { cat "$work/build.log"; exit 1; }
"$PYTHON" -m venv "$work/venv"
"$work/venv/bin/pip" install --quiet --no-compile "$work"/dist/*.whl
cd "$work/user"
echo 'raise SystemExit("a package of the user was imported")' | tee bench/__init__.py > reports/__init__.py
"$work/venv/bin/schedleak" compare done-on-skip --seeds 1
grep -q leak-fixed out/results.json
