# Shared by the scripts. It moves to the project's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Installs those of the given Debian or Ubuntu packages that are missing.
install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu, so these must be installed already: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

libraries=(ocl-icd-opencl-dev libflatbuffers-dev libspdlog-dev libxxhash-dev libstb-dev libexif-dev libzip-dev libwebp-dev
  libtiff-dev libturbojpeg0-dev libfontconfig-dev libonnx-dev libprotobuf-dev)
header_libraries=(opencl-clhpp-headers libcli11-dev nlohmann-json3-dev)
# GCC 16 and CMake 4.4 are newer than Debian's, so they must be on the path already.
install_build_packages() {
  install_packages ninja-build pkg-config flatbuffers-compiler protobuf-compiler doctest-dev fonts-dejavu-core \
    "${libraries[@]}" "${header_libraries[@]}"
}

# Has Clang's tools read the C++ library of the g++ on the path, and not the system's.
gcc_for_clang() { echo "--gcc-install-dir=$(dirname "$(g++ -print-libgcc-file-name)")"; }

# Installs Python packages into build/venv, unless PYTHON names an interpreter that has all that is needed.
python=${PYTHON:-$PWD/build/venv/bin/python}
install_python_packages() {
  [[ -z ${PYTHON:-} ]] || return 0
  install_packages python3-venv python3-dev
  [[ -x $python ]] || python3 -m venv build/venv
  "$python" -m pip install -q --disable-pip-version-check --no-compile "$@"
}

# Unpacks ONNX Runtime's headers, of the oldest release that the provider supports, where CMake looks for them.
install_onnxruntime_headers() {
  [[ ! -d build/onnxruntime/include ]] || return 0
  if command -v micromamba >/dev/null; then
    micromamba create -q -y -p "$PWD/build/onnxruntime" -c conda-forge --no-deps 'onnxruntime-cpp=1.24.*=*cpu' >/dev/null
  else
    echo "Without micromamba, ONNX Runtime's provider is built only if CMake finds that project's headers." >&2
  fi
}

# Builds everything, with the Python package, and puts that on the path.
build_with_python() {
  install_python_packages 'nanobind<4' numpy pytest
  WITH_PYTHON=$python scripts/build
  export PYTHONPATH=$PWD/build/python
  use_test_caches
}

build_with_peers() {
  build_with_python
  install_python_packages -r tools/bench/requirements.txt pytest-xdist pycocotools
}

# The tests' programs stay out of the user's own caches. PoCL then builds each once, and not for each grid.
use_test_caches() { export XDG_CACHE_HOME=$PWD/build/cache POCL_WORK_GROUP_SPECIALIZATION=0; }
