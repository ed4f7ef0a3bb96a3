# shellcheck shell=bash disable=SC2154
# Sourced by tools/dev: the stages that test on other machines than this one.

hide_opencl_drivers() {
  mkdir -p build/no-vendors
  export OCL_ICD_VENDORS=$root/build/no-vendors QRT_REQUIRE_OPENCL=0 QRT_FAIL_ON_SKIP=0
}

command_no-driver() (
  hide_opencl_drivers
  run_all_tests
)

command_no-opencl() (
  build_commands
  hide_opencl_drivers
  make_demo_table
  show "$bin/pool_bags" "$table" auto cpu reference
  show "$bin/qconform" --cases 5
  if show "$bin/pool_bags" "$table" opencl:0; then die "a missing device must be an error"; fi
  configure build-no-opencl -DQRT_OPENCL=OFF -DQRT_VALKEY=OFF
  build build-no-opencl
  QRT_TEST_CASES=${QRT_TEST_CASES:-3} run_ctest build-no-opencl
)

# test_emulated BUILD QEMU OPTION...: tests start the commands too, so each program becomes a script
# that starts the emulator.
test_emulated() {
  local program directory=$root/$1
  mkdir -p "$directory/emulated"
  for program in "$directory"/bin/*; do
    [[ $(head -c 4 "$program") == $'\x7fELF' ]] || continue
    mv "$program" "$directory/emulated"
    printf '#!/bin/bash\nexec %s-0 "$0" %q "$@"\n' \
      "$(printf '%q ' "${@:2}")" "$directory/emulated/${program##*/}" >"$program"
    chmod +x "$program"
  done
  QRT_TEST_EMULATED=1 QRT_REQUIRE_OPENCL=0 QRT_TEST_CASES=${QRT_TEST_CASES:-2} run_ctest "$1"
}

# Checks cpu against the oracle, and leaves the digests of their results in BUILD/bits.
record_bits() {
  local bits
  "$1/bin/qconform" --device cpu --cases 4 --digests >"$1/qconform.log" || die "see $1/qconform.log"
  grep '^digest:' "$1/qconform.log" >"$1/bits"
  for bits in 8 4 2; do
    "$1/bin/qrt" quantize build/demo/few.npy -o "$1/table.safetensors" --bits $bits &>/dev/null
    echo "table file of $bits bits: $(cksum <"$1/table.safetensors")" >>"$1/bits"
  done
}

compare_bits() {
  build_commands
  make_demo_table
  # The first rows are enough, and emulation is slow.
  LC_ALL=C sed '1s/(50000/(  500/' build/demo/weights.npy >build/demo/few.npy
  record_bits build
  record_bits "$1"
  diff build/bits "$1/bits" || die "$1 gives other bits than build"
  say "All $(wc -l <build/bits) digests of $1 equal those of build"
}

command_no-avx2() {
  need_build_tools qemu-x86_64:qemu-user
  configure build-no-avx2 -DQRT_OPENCL=OFF
  build build-no-avx2
  test_emulated build-no-avx2 qemu-x86_64 -cpu Nehalem
  [[ $(build-no-avx2/bin/qrt devices) != *avx2* ]] || die "the emulated processor has AVX2"
  compare_bits build-no-avx2
}

command_avx512() {
  need_build_tools libsimde-dev
  configure build-avx512 -DQRT_OPENCL=OFF -DQRT_EMULATE_AVX512=ON
  build build-avx512 --target qconform
  show build-avx512/bin/qconform --device cpu --isa avx512-vnni
}

# Sets $sysroot to a directory with the arm64 libraries. The system's packages stay as they are.
need_arm64_libraries() {
  sysroot=$cache/arm64-libraries
  [[ -e $sysroot/ready ]] && return
  say "Unpacking arm64 libraries in $sysroot"
  mkdir -p "$sysroot/apt/lists/partial"
  local deb apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
    -o Dir::State="$sysroot/apt" -o Dir::Cache="$sysroot/apt" -o Dir::State::status=/dev/null)
  "${apt[@]}" update || true
  (cd "$sysroot/apt" && "${apt[@]}" download libjansson{4,-dev} libxxhash{0,-dev} libcmocka{0,-dev} \
    libclblast{1,-dev} ocl-icd-{libopencl1,opencl-dev} opencl-c-headers)
  for deb in "$sysroot"/apt/*.deb; do dpkg-deb --extract "$deb" "$sysroot"; done
  touch "$sysroot/ready"
}

command_aarch64() (
  local processor triple=aarch64-linux-gnu
  need_build_tools qemu-aarch64:qemu-user $triple-gcc:gcc-$triple libc6-dev-arm64-cross libstdc++6-arm64-cross
  need_arm64_libraries
  (
    export PKG_CONFIG_SYSROOT_DIR=$sysroot PKG_CONFIG_LIBDIR=$sysroot/usr/lib/$triple/pkgconfig
    configure build-aarch64 -DQRT_OPENCL=ON -DQRT_VALKEY=OFF -DCMAKE_SYSTEM_NAME=Linux \
      -DCMAKE_FIND_ROOT_PATH="$sysroot" \
      -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_C_COMPILER=$triple-gcc
    build build-aarch64
  )
  # No OpenCL driver runs under emulation, so the backend only finds that it has no device.
  hide_opencl_drivers
  # The first processor has neither extension.
  QEMU_CPU=cortex-a72 test_emulated build-aarch64 qemu-aarch64 -L /usr/$triple
  QEMU_CPU=cortex-a72 compare_bits build-aarch64
  for processor in neoverse-n1:neon-dot max:neon-i8mm; do
    [[ $(QEMU_CPU=${processor%:*} build-aarch64/bin/qrt devices) == *${processor#*:}* ]] ||
      die "${processor%:*} does not use ${processor#*:}"
    QEMU_CPU=${processor%:*} compare_bits build-aarch64
  done
)

command_clang() {
  need_build_tools clang:clang
  configure build-clang -DCMAKE_C_COMPILER=clang
  build build-clang
  QRT_REQUIRE_OPENCL=1 QRT_TEST_CASES=${QRT_TEST_CASES:-5} run_ctest build-clang
  compare_bits build-clang
}
