#!/usr/bin/env bash
# Usage: bundle.sh BUILD_DIRECTORY OUTPUT_DIRECTORY
#
# Packs a finished build into OUTPUT_DIRECTORY/gpu-bundle.tar.xz: all that check.py needs on a machine with CUDA,
# PyTorch, JAX and the build's version of Python. It needs patchelf.
set -euo pipefail
build=$(realpath "$1")
mkdir -p "$2"
archive=$(realpath "$2")/gpu-bundle.tar.xz
cd "$(dirname "$0")/../.."

bundle=$build/gpu-bundle
rm -rf "$bundle"
mkdir -p "$bundle"/{bin,lib,python}
cp "$build"/{shapejit,tests/cuda/cuda_test,tests/xla/xla_test,tests/codegen/codegen_test} "$bundle/bin"
cp -rL "$build/python/shapejit" "$bundle/python"
cp bench/gpu/*.py "$bundle"
git describe --always --dirty >"$bundle/REVISION"
binaries=("$bundle"/bin/* "$bundle"/python/shapejit/*.so)
strip "${binaries[@]}"
# The C and C++ run-time libraries must come from the target machine.
ldd "${binaries[@]}" | awk '$2 == "=>" && $1 !~ /^lib(c|m|mvec|dl|rt|pthread|gcc_s|stdc\+\+)\.so/ { print $3 }' |
  sort -u | xargs cp -L -t "$bundle/lib"
# Only these binaries search lib/, so nothing there can displace a library of PyTorch or JAX. Unlike a RUNPATH, an
# RPATH also serves the libraries' own dependencies.
# shellcheck disable=SC2016
patchelf --force-rpath --set-rpath '$ORIGIN/../lib:$ORIGIN/../../lib' "${binaries[@]}"
if [[ -d ../shared/conformance ]]; then
  mkdir "$bundle/conformance"
  cp -r ../shared/conformance/{check.py,edge,jax,reports} "$bundle/conformance"
  chmod -R u+w "$bundle/conformance"
fi

XZ_OPT="-3 -T0" tar -C "$build" -cJf "$archive" gpu-bundle
du -h "$archive"
if (($(stat -c %s "$archive") >= 60 << 20)); then
  echo "The bundle must stay under 60 MiB" >&2
  exit 1
fi
