# shellcheck shell=bash
# Sourced by tools/dev and .ci/run: installs what this machine lacks, and nothing else.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/qrt-dev

say() { printf '\n== %s\n' "$*" >&2; }
die() { echo "${0##*/}: $*" >&2; exit 1; }

apt_get() {
  local sudo=()
  ((EUID == 0)) || sudo=(sudo)
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq "$@" >&2
}

# Each argument is PACKAGE, or COMMAND:PACKAGE where a copy from anywhere will do.
need() {
  local item missing=()
  # Other distributions name their packages differently; there CMake reports what is missing.
  command -v apt-get >/dev/null || return 0
  for item; do
    if [[ $item == *:* ]]; then
      command -v "${item%:*}" >/dev/null || missing+=("${item#*:}")
    elif ! dpkg-query -W -f '${db:Status-Status}\n' "$item" 2>/dev/null | grep -qx installed; then
      missing+=("$item")
    fi
  done
  ((${#missing[@]})) || return 0
  say "Installing ${missing[*]}"
  mkdir -p "$cache"
  {
    flock 9 # CI runs two stages at a time.
    # One broken source must not hide the others. The install fails if it mattered.
    apt_get update || true
    apt_get install -y --no-install-recommends "${missing[@]}"
  } 9>"$cache/apt.lock"
}

need_build_tools() {
  # Beside a GPU's driver, PoCL could take the name opencl:0.
  local driver=()
  compgen -G '/etc/OpenCL/vendors/*.icd' >/dev/null || [[ ${OCL_ICD_VENDORS:-} ]] ||
    driver=(pocl-opencl-icd)
  need cc:gcc libc6-dev cmake:cmake ninja:ninja-build ccache:ccache pkg-config:pkg-config \
    libjansson-dev libxxhash-dev libhiredis-dev libcmocka-dev ocl-icd-opencl-dev libclblast-dev \
    "${driver[@]}" "$@"
}

# Sets PYTHON, unless the caller has, to an interpreter of 3.11 or later with headers and venv.
need_python() {
  if [[ -z ${PYTHON:-} ]]; then
    need python3:python3
    PYTHON=python3
    if ! python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
      need python3.11:python3.11
      PYTHON=python3.11
    fi
  fi
  # Only the distribution's own interpreter comes without those parts.
  local name
  name=$("$PYTHON" -c \
    'import sys; sys.base_prefix == "/usr" and print("python%d.%d" % sys.version_info[:2])')
  need libdlpack-dev ${name:+"$name-dev" "$name-venv"}
}

# need_venv NAME isolated|layered REQUIREMENT...: sets $venv to a virtual environment that has them.
# A layered one also sees the packages of $PYTHON, so the user's PyTorch, and leaves them unchanged.
need_venv() {
  local name=$1 kind=$2 key
  shift 2
  need_python
  key=$("$PYTHON" -c 'import sys; print(sys.prefix, sys.version, sys.argv)' "$@" | cksum)
  venv=$cache/$name-${key%% *}
  [[ -e $venv/ready ]] && return
  say "Installing $* in $venv"
  "$PYTHON" -m venv --clear "$venv"
  if [[ $kind == layered ]]; then
    local site=("$venv"/lib/python*/site-packages)
    "$PYTHON" -c 'import sys; print(*(p for p in sys.path if p.endswith("-packages")), sep="\n")' \
      >"${site[0]}/outer.pth"
  fi
  "$venv/bin/python" -m pip install --quiet "$@"
  touch "$venv/ready"
}

# need_torch VERSION REQUIREMENT... [-- REQUIREMENT...]: sets $torch_env to a conda environment
# with that PyTorch. Requirements after -- are installed without their own. conda-forge's PyTorch is
# a fraction of the size of the default wheel, which brings CUDA.
need_torch() {
  local wanted="$*" whole=()
  torch_env=$cache/torch-$1
  grep -qsxF "$wanted" "$torch_env/ready" && return
  say "Installing PyTorch $wanted in $torch_env"
  rm -rf "$torch_env"
  micromamba create --yes --quiet --prefix "$torch_env" --channel conda-forge \
    python=3.13 "pytorch-cpu=$1" numpy pip
  shift
  while (($#)) && [[ $1 != -- ]]; do whole+=("$1") && shift; done
  local pip=("$torch_env/bin/python" -m pip install --quiet --no-compile --root-user-action=ignore)
  "${pip[@]}" "${whole[@]}"
  (($# < 2)) || "${pip[@]}" --no-deps "${@:2}"
  echo "$wanted" >"$torch_env/ready"
}
