#!/usr/bin/env bash
# Runs one test of the qrt command or the example. Usage: test_qrt.sh BIN_DIRECTORY TEST
set -euo pipefail
PATH=$(realpath "$1"):$PATH
data=$(realpath "$(dirname "$0")/../data")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'echo "failed at line $LINENO" >&2; tail -n 30 out err >&2' ERR
set -o errtrace
cd "$scratch"

# exits STATUS COMMAND...: leaves the command's output in the files "out" and "err".
exits() {
    local status=0
    "${@:2}" >out 2>err || status=$?
    [ "$status" = "$1" ]
}

lacks() { ! grep -q "$@"; }

only_files() { [ "$(LC_ALL=C ls -A | tr '\n' ' ')" = "$* " ]; }

# The values follow on standard input.
npy() { printf '\x93NUMPY\1\0\x76\0%-117s\n' "{'descr':'$1','fortran_order':$2,'shape':($3)}"; cat; }
safetensors() { printf '\0\2\0\0\0\0\0\0%-512s' "{$1}"; cat; }

tensor() { printf '"%s":{"dtype":"%s","shape":[%s],"data_offsets":[%s]}' "$@"; }

# float16 0, 1.25, 2 and 3.
halves() { printf '\0\0\0\x3d\0\x40\0\x42'; }

# The last 5,000 rows of the demo's weights: two runs.
weights() {
    demo_weights all.npy
    tail -c 2560000 all.npy | npy '<f4' False 5000,128
    rm all.npy
}

model() {
    { halves; halves; halves; } |
        safetensors "$(tensor a F16 2,2 0,8),$(tensor bias F16 4 8,16),$(tensor b F16 1,4 16,24)"
}

test_usage() {
    exits 0 qrt --help
    grep -q -e --scales out
    exits 0 qrt quantize --help
    grep -q Usage out
    exits 0 qrt --version
    grep -Eq '^qrt [0-9.]+$' out
    local arguments
    for arguments in '' frobnicate --nope 'devices x' inspect 'inspect a b' 'quantize a' \
        'diff a b' 'diff a -o b' 'apply a -o b' \
        'run a' 'inspect a --batch 2' 'quantize a -o' 'quantize a -o b --bits 3' 'quantize a -o b --method x'; do
        # shellcheck disable=SC2086
        exits 2 qrt $arguments
        [ ! -s out ]
        grep -q -e --help err
    done
}

test_devices() {
    exits 0 qrt devices
    grep -q '^reference ' out
    grep -q '^cpu ' out
}

test_reports_size_and_error() {
    halves | npy '<f2' False 1,4 >w.npy
    exits 0 qrt quantize w.npy -o t --bits 2 --method minmax
    # 1.25 becomes 1, and 0.25 / sqrt(1.25^2 + 2^2 + 3^2) is 0.0655.
    grep -Eq '^array +1 +4 +uint2 +float16 +8 B +5 B +1.60x +0.0655 +0.25$' out
    grep -q '100%' err
    lacks $'[\r\e]' err
    exits 0 qrt quantize w.npy -o t --bits 4 --scales f32
    exits 0 qrt inspect t
    grep -q 'version 1, checksums verified' out
    grep -Eq '^array +1 +4 +uint4 +float32 +10 B' out
}

test_streams_the_rows_of_one_call() {
    weights >demo.npy
    cp demo.npy w.npy
    local bits
    for bits in 8 4 2; do
        exits 0 qrt quantize w.npy -o t --bits $bits
        same_as_one_call w.npy t
    done
    # 2^30 in the last row alone is too much for float16 scales, in every run.
    { head -c -4 demo.npy; printf '\0\0\x80\x4e'; } >w.npy
    exits 0 qrt quantize w.npy -o t --bits 4
    grep -q 'uint4 *float32' out
    same_as_one_call w.npy t
    # Any pair of these bytes, and any eight, make a finite float.
    cat demo.npy demo.npy | tr '\100-\377' '\070-\077' >bytes
    npy '>f2' True 12000,100 <bytes >w.npy
    exits 0 qrt quantize w.npy -o t
    same_as_one_call w.npy t
    npy '<f8' False 200000,3 <bytes >w.npy
    exits 0 qrt quantize w.npy -o t
    same_as_one_call w.npy t
}

test_chooses_tensors() {
    model >'un modèle'
    exits 0 qrt quantize 'un modèle' -o t
    [ "$(cut -d' ' -f1 out | xargs)" = 'table a b' ]
    grep -q 'bias' err
    exits 0 qrt quantize 'un modèle' -o t --tensor b --tensor b
    [ "$(cut -d' ' -f1 out | xargs)" = 'table b' ]
    exits 1 qrt quantize 'un modèle' -o u --tensor c
    grep -q 'b  float16 \[1, 4\]' err
    exits 1 qrt quantize 'un modèle' -o u --tensor bias
    grep -q 'is float16 \[4\]' err
    exits 1 qrt quantize t -o u
    grep -q 'quantized already' err
    only_files err out t 'un modèle'
}

test_never_replaces_its_input() {
    model >shard
    cp shard copy
    ln -s shard link
    echo '{"weight_map": {"a": "shard"}}' >index.json
    exits 2 qrt quantize shard -o ./shard
    exits 2 qrt quantize shard -o link
    exits 2 qrt quantize index.json -o shard
    cmp shard copy
    exits 0 qrt quantize index.json -o t
}

test_failure_keeps_the_old_output() {
    weights >demo.npy
    { head -c -4 demo.npy; printf '\0\0\xc0\x7f'; } >nan.npy
    echo old >t
    exits 1 qrt quantize nan.npy -o t
    grep -Fq '[4999, 127] is NaN' err
    exits 1 qrt quantize demo.npy -o t --device opencl:99
    (ulimit -f 100 && exits 1 qrt quantize demo.npy -o t)
    [ "$(cat t)" = old ]
    only_files demo.npy err nan.npy out t
}

test_a_signal_leaves_no_temporary_file() {
    npy '<f4' False 100000000,128 </dev/null >w.npy
    truncate -s +51200000000 w.npy
    local signal
    for signal in 15 9; do
        qrt quantize w.npy -o t >out 2>err &
        # The temporary file is open, with a name or without.
        until readlink /proc/$!/fd/* | grep -E '/(#[0-9]+ \(deleted\)|qrt-.*\.tmp)$' >out; do kill -0 $!; done
        # Only a file with no name is sure to go with a process that is killed outright.
        grep -q deleted out || signal=15
        kill -$signal $!
        exits $((128 + signal)) wait $!
        only_files err out w.npy
    done
}

test_inspect_notices_damage() {
    exits 0 qrt inspect "$data/version-1.safetensors"
    grep -Eq '^items +2 +7 +uint4 +float16 +32 B +4 +skipped +0$' out
    grep -q '^café ' out
    { head -c -1 "$data/version-1.safetensors"; printf x; } >t
    exits 1 qrt inspect t
    grep -q checksum err
    exits 0 qrt inspect t --no-verify
}

test_names_stay_plain_text() {
    halves | safetensors "$(tensor 'a\u001b[2J\u009b\u202e\n' F16 2,2 0,8)" >w
    exits 0 qrt inspect w
    grep -Fq 'a\x1b[2J\xc2\x9b\xe2\x80\xae\x0a' out
    exits 0 qrt quantize w -o t
    lacks $'\e' out err
    exits 1 qrt quantize w -o t --tensor other
    lacks $'\e' err
}

test_example() {
    weights >w.npy
    exits 0 qrt quantize w.npy -o t --bits 4
    exits 0 pool_bags t reference cpu
    grep -q 'cpu: the bytes are equal' out
    exits 1 pool_bags t cpu opencl:99
    exits 1 pool_bags w.npy
    grep -q 'qrt quantize' err
}

test_serves_a_saved_dlrm() {
    exits 0 serve_dlrm "$data/version-2.safetensors"
    [ "$(grep -c ': first score 0.115447201, last 0.195818588$' out)" = 4 ]
    exits 1 serve_dlrm "$data/version-1.safetensors"
    grep -q 'a table file, not a model' err
}

test_inspects_a_model() {
    exits 0 qrt inspect "$data/version-2.safetensors"
    grep -q 'model, .*version 2, checksums verified' out
    grep -Eq '^dense +1 +float32 +.batch, 13.$' out
    grep -Eq '^trained +déjà$' out
    [ "$(sed '1,/worst first/d' out | awk 'NR > 1 { printf "%s ", $1 }')" = '13.7 37.2 inf ' ]
    grep -qx 'y: not measured' out
    exits 0 qrt inspect "$data/version-2.safetensors" --no-verify
    grep -q '^weight.scales ' out
    exits 1 qrt inspect "$data/version-1.safetensors" --dot
    exits 1 qrt quantize "$data/version-2.safetensors" -o t
    grep -q 'this is a model' err
}

# As in a container, a library has the name of NVIDIA's driver, and the loader has not been told.
mount_nvidia_driver() {
    [[ $(qrt devices) != *NVIDIA* ]] || exit 77
    mkdir lib
    ln -s "$(ldd "$(command -v qrt)" | awk '$1 ~ /^libm\.so/ { print $3 }')" lib/libnvidia-opencl.so.1
    export LD_LIBRARY_PATH=$PWD/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
}

test_opencl_driver_that_is_not_registered() {
  [[ ! ${QRT_TEST_EMULATED:-} ]] || exit 77 # The stand-in driver is built for the host.
    mount_nvidia_driver
    unset OCL_ICD_VENDORS
    exits 0 qrt devices
    grep -q 'not registered.*echo libnvidia-opencl.so.1 > /etc/OpenCL/vendors/nvidia.icd$' out
    halves | npy '<f2' False 1,4 >w.npy
    OCL_ICD_VENDORS=$PWD/lib exits 1 qrt quantize w.npy -o t --device opencl:0
    grep -q "NVIDIA's OpenCL driver is installed.*OCL_ICD_VENDORS" err
}

test_deltas() {
    model >old.safetensors
    { halves; halves; printf '\0\x42\0\0\0\0\0\x44'; } |
        safetensors "$(tensor a F16 2,2 0,8),$(tensor bias F16 4 8,16),$(tensor b F16 1,4 16,24)" >new.safetensors
    exits 0 qrt quantize old.safetensors -o old
    exits 0 qrt quantize new.safetensors -o new
    exits 1 qrt diff old new -o delta
    exits 1 qrt diff old new -o new --table b
    exits 0 qrt diff old new -o delta --table b
    exits 0 qrt inspect delta
    grep -Eq '^sets +1 of 1 rows' out
    exits 0 qrt apply old delta -o old
    exits 0 qrt diff old new -o none --table b
    grep -Eq '^sets +0 of 1 rows' out
    cp old before
    exits 1 qrt apply old delta -o old
    grep -q 'applied already' err
    exits 1 qrt apply old new -o old
    grep -q 'not a delta' err
    exits 1 qrt apply delta delta -o old
    cmp old before
}

test_scripts_register_the_opencl_driver() {
  [[ ! ${QRT_TEST_EMULATED:-} ]] || exit 77
    unset OCL_ICD_VENDORS
    source "$data/../../tools/drivers.sh"
    mount_nvidia_driver
    XDG_CACHE_HOME=$PWD register_nvidia_driver 2>err
    [ "$(cat "$OCL_ICD_VENDORS/nvidia.icd")" = libnvidia-opencl.so.1 ]
    unset OCL_ICD_VENDORS
    mv lib/libnvidia-opencl.so.{1,580.1}
    XDG_CACHE_HOME=$PWD register_nvidia_driver 2>err
    [ "$(cat "$OCL_ICD_VENDORS/nvidia.icd")" = libnvidia-opencl.so.580.1 ]
}

test_opencl_gives_the_same_bytes() {
    [[ ${QRT_REQUIRE_OPENCL:-} == 1 || $(qrt devices) == *opencl:0* ]] || exit 77
    weights >w.npy
    exits 0 qrt quantize w.npy -o t --bits 4 --device cpu
    exits 0 pool_bags t
    grep -q 'opencl:0: the bytes are equal' out
    exits 0 qrt quantize w.npy -o u --bits 4 --device opencl:0
    cmp t u
    printf '\0\0\0\0\0\0\xf0\x3f' | npy '<f8' False 1,1 >w.npy
    exits 0 qrt quantize w.npy -o u --device opencl:0
}

"$2"
