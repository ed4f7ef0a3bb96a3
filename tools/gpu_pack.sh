# shellcheck shell=bash disable=SC2154
# Sourced by tools/dev: packs tools/gpu-report, and all that it runs, for a machine with no network.

# Prints the name and path of each library that the files load.
libraries_of() { ldd "$@" | awk '$2 == "=>" { print $1, $3 }' | sort -u; }

# The C and C++ libraries go apart from the rest, since a machine that has newer ones must keep them.
pack_libraries() {
  local to=$1 name path
  while read -r name path; do
    case $name in
      libc.so* | libm.so* | libstdc++.so* | libgcc_s.so*) cp -L "$path" "$to/system/$name" ;;
      *) cp -L "$path" "$to/lib/$name" ;;
    esac
    # An older system's Python and drivers also load these parts of glibc.
    [[ $name != libc.so* ]] ||
      cp -L "${path%/*}"/lib{dl.so.2,pthread.so.0,rt.so.1,util.so.1,resolv.so.2} "$to/system"
  done < <(libraries_of "${@:2}")
  cp -L "$(ldd "$2" | awk '$1 ~ /^\// { print $1 }')" "$to/system/loader"
}

# The pack is laid out as a checkout that has been built, so that one script serves both.
command_gpu-pack() {
  local pack=dist/gpu-pack from=build-gpu-pack most_bytes=60000000 bytes
  need_build_tools clinfo:clinfo
  need_venv gpu-pack isolated pip
  configure $from -DQRT_TESTS=OFF -DQRT_PYTHON=ON -DPython_EXECUTABLE="$venv/bin/python"
  build $from --target qrt_cli qbench qconform demo_weights qrt_limits qrt_python

  rm -rf $pack
  mkdir -p $pack/build/{bin,lib,system}
  local programs=("$from"/bin/{qrt,qbench,qconform,demo_weights} "$(command -v clinfo)")
  cp "${programs[@]}" $pack/build/bin
  cp $from/lib/libqrt_limits.so $pack/build/lib
  cp -r $from/python $pack/build
  pack_libraries $pack/build "${programs[@]}" $from/python/qrt/*.so
  find tools -name '*.py' -not -path 'tools/python/*' -exec cp --parents -t $pack {} +
  cp -r --parents tools/{gpu-report,drivers.sh,examples/cuda_handoff.cu} host/include $pack
  "$venv/bin/python" -m pip download --quiet --dest $pack/build --no-deps --only-binary :all: \
    --python-version 3.12 --platform "manylinux_2_28_$(uname -m)" numpy==2.3.5
  # Otherwise the report builds the example, if its machine has nvcc.
  ! command -v nvcc >/dev/null || nvcc tools/examples/cuda_handoff.cu -arch=all-major \
    -Ihost/include -L$from/lib -lqrt -o $pack/build/bin/cuda_handoff

  read -r bytes _ < <(du --summarize --bytes $pack)
  ((bytes < most_bytes)) || die "$pack has $bytes bytes; the limit is $most_bytes"
  say "Copy $pack, $((bytes / 1000000)) MB, to the GPU's machine, and run its tools/gpu-report there"
}
