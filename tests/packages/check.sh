#!/usr/bin/env bash
# Usage: check.sh cmake|deb|wheel|git|bundle BUILD_DIRECTORY
#
# Installs shapejit in a scratch directory by one route, and uses it there, away from the checkout.
# `./dev package` builds what this needs, and runs it.
set -euo pipefail
route=$1
build=$(realpath "$2")
checkout=$(realpath "$(dirname "$0")/../..")
scratch=$(realpath "$(mktemp -d)")
trap 'rm -rf "$scratch"' EXIT
cp -r "$checkout/examples" "$scratch"
cd "$scratch"
unset LD_LIBRARY_PATH PYTHONPATH SHAPEJIT_NVRTC
export SHAPEJIT_CACHE_DIR=$scratch/cache

fail() {
  echo "$route: $*" >&2
  exit 1
}

check_command() {
  "$1" --version
  "$1" run examples/rolling_mean.hlo --check --output mean.npy
}

check_library() {
  cmake -S examples -B example -G Ninja -DCMAKE_PREFIX_PATH="$1" >/dev/null
  cmake --build example >/dev/null
  example/normalise_rows
  if grep -r LINK_ "$1"/lib*/cmake/shapejit; then fail "the CMake package has a dependency"; fi
  nm --dynamic --demangle --defined-only --format=just-symbols "$1"/lib*/libshapejit.so >symbols
  # A class or a function of one of the three public namespaces.
  if grep -Ev '^([a-z ]+ for )?shapejit::(ops::|tune::)?[A-Z]' symbols; then fail "private symbols are exported"; fi
}

# Makes later commands load Debian 12's own C++ run-time libraries, although the compiler has installed newer ones, and
# checks that the binaries "$@" need no later version of a symbol.
use_system_runtime() {
  local highest
  highest=$(objdump -T "$@" | grep -oE 'GLIBCXX_3\.4\.[0-9]+' | sort -uV | tail -n 1)
  ((${highest##*.} + 0 <= 30)) || fail "a binary needs $highest, but Debian 12 has GLIBCXX_3.4.30"
  mkdir runtime
  # ldconfig points the system's libstdc++.so.6 at the newest file beside it, which may be the compiler's.
  ln -s /usr/lib/x86_64-linux-gnu/libstdc++.so.6.0.30 runtime/libstdc++.so.6
  ln -s /usr/lib/x86_64-linux-gnu/libgcc_s.so.1 runtime
  export LD_LIBRARY_PATH=$scratch/runtime
}

# An exception that a worker thread throws passes through oneTBB, which uses the system's libstdc++ instead of ours.
expect_error_from_worker() {
  "$1" -c 'import shapejit
try:
    shapejit.compile("""HloModule m
ENTRY e {
  x = f32[4] parameter(0)
  y = f32[5] parameter(1)
  z = f32[6] parameter(2)
  ROOT t = (f32[4], f32[5], f32[6]) tuple(x, y, z)
}""", "cuda")
except RuntimeError as error:
    assert "NVRTC" in str(error), error
else:
    raise SystemExit("NVRTC accepted the simulated architecture")'
}

# A CUDA toolkit on this machine must not be loaded instead of the extra's NVRTC.
expect_own_nvrtc() {
  LD_DEBUG=libs "$@" >/dev/null 2>loader.log || fail "$(grep -Ev '^ +[0-9]+:' loader.log)"
  grep -q "calling init: $scratch/venv/.*/libnvrtc\.so" loader.log || fail "$1 did not load the extra's NVRTC"
}

install_python_package() {
  "${PYTHON:-python3}" -m venv venv
  venv/bin/pip install --quiet --disable-pip-version-check "$1"
}

check_python_package() {
  check_command venv/bin/shapejit
  venv/bin/python examples/max_pool.py
  venv/bin/pip install --quiet --disable-pip-version-check 'shapejit[cuda]' # Adds to what is installed.
  expect_own_nvrtc venv/bin/shapejit emit examples/max_pool.hlo --stage ptx --arch sm_90
  # Python compiles only for a GPU that is present. NVRTC loads, and then rejects the simulated one's architecture.
  mkdir driver
  cp "$build/cuda-sim/libcuda.so.1" driver
  LD_LIBRARY_PATH=driver${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} expect_own_nvrtc expect_error_from_worker venv/bin/python
}

case $route in
  cmake)
    cmake --install "$build" --prefix prefix >/dev/null
    check_command prefix/bin/shapejit
    check_library "$scratch/prefix"
    ;;
  deb)
    deb=$(echo "$checkout"/dist/shapejit_*.deb)
    dpkg-deb --field "$deb" Depends | grep libtbb || fail "Depends is incomplete"
    apt-get install --simulate "$deb" >/dev/null
    dpkg-deb --extract "$deb" root
    check_command root/usr/bin/shapejit
    check_library "$scratch/root/usr"
    ;;
  wheel)
    wheel=$(echo "$checkout"/dist/shapejit-*.whl)
    (($(stat -c %s "$wheel") < 10000000)) || fail "the wheel must stay under 10 MB"
    install_python_package "$wheel"
    packages=$(echo venv/lib/python*/site-packages)
    use_system_runtime "$packages"/shapejit/*.so "$packages"/shapejit.{scripts,libs}/*
    check_python_package
    ldd "$packages"/shapejit/*.so "$packages"/shapejit.scripts/shapejit | grep '=>' >libraries
    # Every manylinux system has these.
    if grep -Ev "=> $scratch/|lib(c|m|mvec|z|gcc_s|stdc\+\+)\.so" libraries; then fail "a library is missing from the wheel"; fi
    ;;
  git)
    install_python_package "git+file://$checkout"
    check_python_package
    ;;
  bundle)
    tar -xf "$checkout/dist/gpu-bundle.tar.xz"
    use_system_runtime gpu-bundle/{bin/*,lib/*,python/shapejit/*.so}
    check_command gpu-bundle/bin/shapejit
    for program in gpu-bundle/bin/*_test; do "$program" --gtest_list_tests >/dev/null; done
    PYTHONPATH=gpu-bundle/python "${PYTHON:-python3}" examples/max_pool.py
    ;;
  *) fail "expected cmake, deb, wheel, git or bundle" ;;
esac
echo "$route: passed"
