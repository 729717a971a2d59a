# Other vendors' OpenCL stacks, unpacked into build/drivers. Nothing is installed or registered. Comes after common.sh.
drivers=$PWD/build/drivers
mkdir -p "$drivers/bin"

# unpack FOLDER SUITE ARCHITECTURE PACKAGE...: Debian's packages with all that they need, from this machine's mirror.
unpack() {
  local root=$drivers/$1 state=$drivers/apt-$1 mirror deb
  [[ ! -d $root ]] || return 0
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
  mkdir -p "$state"/{lists/partial,archives/partial,none}
  touch "$state/status"
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $2 main" >"$state/list"
  local options=(-qq -o "Dir::State::lists=$state/lists" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state"
    -o "Dir::Etc::sourcelist=$state/list" -o "Dir::Etc::sourceparts=$state/none" -o APT::Sandbox::User=root
    -o "APT::Architecture=$3" -o "APT::Architectures::=$3")
  apt-get "${options[@]}" update
  apt-get "${options[@]}" install -y -d --no-install-recommends "${@:4}" >/dev/null
  for deb in "$state"/archives/*.deb; do dpkg -x "$deb" "$root.part"; done
  mv "$root.part" "$root"
}

# After this, OCL_ICD_VENDORS=$drivers/intel.icd selects Intel's runtime for CPUs.
install_intel_runtime() {
  [[ ! -f $drivers/intel.icd ]] || return 0
  install_packages python3-venv
  python3 -m venv "$drivers/intel"
  "$drivers/intel/bin/pip" install -q --disable-pip-version-check intel-opencl-rt==2026.3.1 intel-cmplr-lib-rt==2026.3.1
  echo "$drivers/intel/lib/libintelocl.so" >"$drivers/intel.icd"
}

# Intel's GPU compiler, Mesa and LLVM from Debian unstable, as the commands `ocloc`, `amd-clang` and `with-mesa`.
install_gpu_compilers() {
  unpack sid sid amd64 intel-ocloc intel-opencl-icd mesa-opencl-icd mesa-drm-shim clang-22 lld-22 rocm-device-libs-21
  # With unstable's libclc, no kernel that calls fma() links on llvmpipe.
  [[ -d $drivers/clc15 ]] || (cd "$drivers" && apt-get download -qq libclc-15 && dpkg -x libclc-15_*.deb clc15)
  local libraries=$drivers/sid/usr/lib/x86_64-linux-gnu llvm=$drivers/sid/usr/lib/llvm-22
  local loader="$libraries/ld-linux-x86-64.so.2 --library-path $libraries"
  mkdir -p "$drivers/over"
  ln -sfn "$drivers/clc15/usr/lib/clc" "$llvm" "$drivers/over/"
  echo "$libraries/libRusticlOpenCL.so.1" >"$drivers/rusticl.icd"
  write_command ocloc "$loader $(echo "$drivers"/sid/usr/bin/ocloc-*)"
  write_command amd-clang "$loader $llvm/bin/clang -no-canonical-prefixes -resource-dir $llvm/lib/clang/22 \
    -target amdgcn-amd-amdhsa --rocm-device-lib-path=$drivers/sid/usr/lib/llvm-21/lib/clang/21/amdgcn/bitcode"
  # Mesa has /usr/lib/clc and /usr/lib/llvm-22 built in, so they are laid over /usr/lib for one process.
  write_command with-mesa "env OCL_ICD_VENDORS=$drivers/rusticl.icd unshare -rm sh -c \
    'mount -t overlay overlay -o lowerdir=$drivers/over:/usr/lib /usr/lib && exec \"\$@\"' sh $loader"
  PATH=$drivers/bin:$PATH
}

write_command() {
  printf '#!/bin/sh\nexec %s "$@"\n' "$2" >"$drivers/bin/$1"
  chmod +x "$drivers/bin/$1"
}
