# shellcheck shell=bash disable=SC2154
# Sourced by tools/dev and tools/gpu-report: OpenCL drivers and compilers other than PoCL's.

# Prints the name by which NVIDIA's OpenCL driver can be loaded. A mounted one may lack its link.
nvidia_driver() {
  local folder folders file
  IFS=: read -ra folders <<<"${LD_LIBRARY_PATH:-}"
  for folder in "${folders[@]}" /usr/lib/*-linux-gnu /usr/lib64; do
    for file in "$folder"/libnvidia-opencl.so.*; do
      [[ ! -e $file ]] || { echo "${file##*/}" && return; }
    done
  done
  [[ $(PATH=$PATH:/sbin ldconfig -p 2>/dev/null) == *libnvidia-opencl.so.1* ]] &&
    echo libnvidia-opencl.so.1
}

# A container runtime mounts NVIDIA's driver, but does not tell the OpenCL loader of it. This does,
# for the script's own commands, and leaves the system alone.
register_nvidia_driver() {
  local driver
  [[ -z ${OCL_ICD_VENDORS:-} ]] && driver=$(nvidia_driver) || return 0
  ! grep -qs nvidia /etc/OpenCL/vendors/*.icd || return 0
  local vendors=${XDG_CACHE_HOME:-$HOME/.cache}/qrt-dev/nvidia-vendors
  mkdir -p "$vendors"
  echo "$driver" >"$vendors/nvidia.icd"
  export OCL_ICD_VENDORS=$vendors
  echo "NVIDIA's OpenCL driver is not registered, so this run sets OCL_ICD_VENDORS=$vendors" >&2
}

# Only this stage's commands see the driver. Its licence is proprietary, so it is for tests alone.
command_intel-cpu() (
  build_commands
  need_venv intel-cpu isolated --no-deps intel-opencl-rt==2026.2.1 intel-cmplr-lib-rt==2026.2.1 \
    tbb==2023.2.0
  mkdir -p build/intel-vendors
  echo "$venv/lib/libintelocl.so" >build/intel-vendors/intel.icd
  export OCL_ICD_VENDORS=$root/build/intel-vendors CL_CONFIG_TBB_DLL_PATH=$venv/lib
  [[ $("$bin/qrt" devices) == *opencl:0*"Intel(R) OpenCL"* ]] || die "opencl:0 is not Intel's"
  show "$bin/qconform" --device opencl:0 --cases "${QRT_TEST_CASES:-10}"
)

# Installing Debian's package would also register Intel's GPU driver, so it is only unpacked.
need_ocloc() {
  ! command -v ocloc >/dev/null || return 0
  need libigc1 libigdfcl1 libigdgmm12
  local folder=$cache/ocloc
  if [[ ! -e $folder/ready ]]; then
    say "Unpacking ocloc in $folder"
    rm -rf "$folder" && mkdir -p "$folder"
    (
      cd "$folder" || exit
      flock 9
      apt-get -qq download intel-opencl-icd || { apt_get update && apt-get -qq download intel-opencl-icd; }
      dpkg-deb -x ./*.deb .
    ) 9>"$cache/apt.lock"
    touch "$folder/ready"
  fi
  export PATH=$PATH:$folder/usr/bin
  export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$folder/usr/lib/x86_64-linux-gnu
}

command_gpu-compilers() (
  # Each library of built-in functions needs the Clang that Debian made it with.
  build_commands clang-14:clang-14 libclc-14 clang-15:clang-15 rocm-device-libs
  build build --target list_programs
  need_ocloc
  need_venv ptxas isolated nvidia-cuda-nvcc-cu12==12.9.86
  local ptxas=("$venv"/lib/python*/site-packages/nvidia/cuda_nvcc/bin)
  PATH=${ptxas[0]}:$PATH show "$venv/bin/python" tools/compile_kernels.py
)
