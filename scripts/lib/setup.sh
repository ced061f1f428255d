# shellcheck shell=bash
# Finds or installs what the other scripts need. They source it.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
build=$root/build
# Outside the checkout, since an installed Baton still needs its MLIR.
conda_prefix=${XDG_DATA_HOME:-$HOME/.local/share}/baton/toolchain
jobs=${BATON_JOBS:-$(nproc)}
export PYTHONDONTWRITEBYTECODE=1

say() { printf '==> %s\n' "$*" >&2; }
have() { command -v "$1" >/dev/null; }

# Sets llvm to the prefix of an MLIR 22, and puts its tools first on the PATH.
find_mlir() {
  local prefix
  llvm=
  for prefix in "${MLIR_DIR:+$MLIR_DIR/../../..}" "$conda_prefix" /usr/lib/llvm-22 \
    "$(llvm-config-22 --prefix 2>/dev/null)" "$(llvm-config --prefix 2>/dev/null)" \
    "${CONDA_PREFIX:-}"; do
    if [[ -n $prefix && -f $prefix/lib/cmake/mlir/MLIRConfig.cmake ]] &&
      "$prefix/bin/mlir-tblgen" --version 2>/dev/null | grep -q 'version 22\.'; then
      llvm=$(cd "$prefix" && pwd)
      export PATH=$llvm/bin:$llvm/libexec/llvm:$PATH
      return
    fi
  done
}

have_header() { [[ -f /usr/include/$1 || -f /usr/local/include/$1 || -f $llvm/include/$1 ]]; }
is_version_22() { "$1" --version 2>/dev/null | grep -q 'version 22\.'; }

# Debian's mpicc can be there without the headers.
have_mpi() {
  local directory
  for directory in $(mpicc --showme:incdirs 2>/dev/null); do
    [[ -f $directory/mpi.h ]] && have mpirun && return
  done
  return 1
}

# Prints the Debian packages that are missing for: build, wheel, test or lint.
list_missing() {
  [[ -n $llvm ]] || echo libmlir-22-dev mlir-22-tools llvm-22-dev
  is_version_22 clang++ || echo clang-22
  have ld.lld || echo lld-22
  have cmake || echo cmake
  have ninja || echo ninja-build
  have ccache || echo ccache
  have python3 || echo python3
  have_header nlohmann/json.hpp || echo nlohmann-json3-dev
  have_header dlpack/dlpack.h || echo libdlpack-dev
  have_header openssl/sha.h || echo libssl-dev
  have_mpi || echo libopenmpi-dev openmpi-bin
  [[ $1 == build ]] && return
  python3 -c 'import ensurepip' 2>/dev/null || echo python3-venv
  [[ -f $(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h ]] ||
    echo python3-dev
  [[ -f $llvm/lib/liblldELF.a ]] || echo liblld-22-dev
  have_header zstd.h || echo libzstd-dev
  have_header zlib.h || echo zlib1g-dev
  [[ $1 == wheel ]] && return
  have FileCheck || echo llvm-22-tools
  have git || echo git
  PATH=$PATH:/usr/sbin:/sbin have ip || echo iproute2
  have_header gtest/gtest.h || echo libgtest-dev
  is_version_22 clang++ &&
    [[ -f $(clang++ -print-resource-dir)/include/sanitizer/tsan_interface.h ]] ||
    echo libclang-rt-22-dev
  [[ $1 == test ]] && return
  is_version_22 clang-format || echo clang-format-22
  is_version_22 clang-tidy || echo clang-tidy-22
  have shellcheck || echo shellcheck
}

install_with_apt() {
  local as_root=()
  have apt-get || return
  if ((EUID != 0)); then
    have sudo || return
    as_root=(sudo)
  fi
  say "installing with apt: $*"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "$@" >&2
}

conda_packages=(mlir=22 llvmdev=22 clangxx=22 clang-tools=22 compiler-rt=22 lld=22 cmake ninja
  ccache dlpack nlohmann_json openssl openmpi gtest python shellcheck)

install_with_conda() {
  local tool
  for tool in micromamba mamba conda; do
    have "$tool" || continue
    say "installing with $tool into $conda_prefix"
    "$tool" create -y -p "$conda_prefix" --override-channels -c conda-forge \
      "${conda_packages[@]}" >&2
    return
  done
  return 1
}

# set_up build|wheel|test|lint
set_up() {
  local missing
  find_mlir
  read -r -d '' -a missing < <(list_missing "$1") || true
  ((${#missing[@]} == 0)) && return
  if install_with_apt "${missing[@]}"; then
    find_mlir
  # A build can do without the rest: faster tools, and MPI.
  elif [[ $1 == build && -n $llvm ]] && have cmake && have c++ &&
    have_header nlohmann/json.hpp && have_header dlpack/dlpack.h && have_header openssl/sha.h; then
    say "building without: ${missing[*]}"
  elif install_with_conda; then
    unset MLIR_DIR
    find_mlir
  else
    cat >&2 <<END
Baton could not install what it needs. Install it in one of these ways, and run this again:
  apt-get install ${missing[*]}
  conda create -p $conda_prefix -c conda-forge ${conda_packages[*]}
For an MLIR 22 of your own, with shared libraries, set MLIR_DIR to its lib/cmake/mlir.
END
    exit 1
  fi
}

list_cmake_settings() {
  printf '%s\n' -DCMAKE_BUILD_TYPE=Release "-DCMAKE_CXX_FLAGS_RELEASE=-O2 -DNDEBUG"
  ! have clang++ || printf '%s\n' -DCMAKE_C_COMPILER=clang -DCMAKE_CXX_COMPILER=clang++
  ! have ccache || printf '%s\n' -DCMAKE_CXX_COMPILER_LAUNCHER=ccache
  ! have ld.lld || printf '%s\n' -DCMAKE_{EXE,MODULE,SHARED}_LINKER_FLAGS=-fuse-ld=lld
}

# share_objects BUILD lets ccache serve that build from another of this checkout.
share_objects() {
  # -Xclang names a precompiled header by its full path. ccache still hashes what the header holds.
  export CCACHE_BASEDIR=$1 CCACHE_IGNOREOPTIONS=-Xclang
  # With these, ccache works together with a precompiled header.
  export CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
}

# With a heap of huge pages, Clang is about a tenth faster.
huge_pages=glibc.malloc.hugetlb=1

# configure SOURCE BUILD [CMAKE_ARGUMENTS...]
configure() {
  local first=()
  share_objects "$2"
  if [[ ! -f $2/CMakeCache.txt ]]; then
    mapfile -t first < <(list_cmake_settings)
    first+=("-DCMAKE_PREFIX_PATH=$llvm")
    have ninja && first+=(-G Ninja)
  fi
  mkdir -p "$2"
  cmake -S "$1" -B "$2" "${first[@]}" "${@:3}" >"$2/configure.log" 2>&1 || {
    cat "$2/configure.log" >&2
    rm -f "$2/CMakeCache.txt"
    exit 1
  }
}

# build_baton ON|OFF, for with or without the tests. Once the tools' environment is there, it builds
# the Python package too, which PYTHONPATH=$build/python then finds.
build_baton() {
  local python=()
  if cmp -s "$root/scripts/requirements.txt" "$build/venv/requirements.txt"; then
    python=(-DBATON_BUILD_PYTHON=ON "-DPython_EXECUTABLE=$build/venv/bin/python")
  fi
  say "building Baton"
  configure "$root" "$build" "-DMLIR_DIR=$llvm/lib/cmake/mlir" "-DBATON_BUILD_TESTS=$1" \
    "${python[@]}"
  GLIBC_TUNABLES=$huge_pages cmake --build "$build" --parallel "$jobs" >&2
}

# Readies $build/torch-venv, and the package for it to import.
set_up_torch() {
  make_venv "$build/venv" "$root/scripts/requirements.txt"
  # The tests' packages include these.
  cmp -s "$root/test/Python/requirements.txt" "$build/torch-venv/requirements.txt" ||
    make_venv "$build/torch-venv" "$root/examples/gpt2/requirements.txt"
  export PYTHONPATH=$build/python
}

# make_venv DIRECTORY REQUIREMENTS installs the packages unless that has been done.
make_venv() {
  cmp -s "$2" "$1/requirements.txt" && return
  say "installing $2 into $1"
  python3 -c 'import ensurepip' 2>/dev/null || install_with_apt python3-venv
  python3 -m venv "$1"
  "$1/bin/python" -m pip install --disable-pip-version-check -q -r "$2" >&2
  cp "$2" "$1/requirements.txt"
}
