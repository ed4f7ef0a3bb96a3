# shellcheck shell=bash
# Sourced by tools/dev: the stage that follows the README on a Debian system with nothing installed.

# One script of the README's sh and python blocks, in their order.
readme_script() {
  awk 'BEGIN { print "set -ex; cd /qrt" }
    /^```/ {
      if (language == "python") print "END_OF_PYTHON"
      language = substr($0, 4)
      if (language == "python") print "python - <<\"END_OF_PYTHON\""
      next
    }
    language == "sh" || language == "python"' README.md
}

# Lays out under DIRECTORY what the new system starts with: the committed sources, and the settings
# by which this machine reaches its package servers.
prepare_bare_files() {
  mkdir -p "$1"/{qrt,etc,usr/local/share}
  git archive HEAD | tar -x -C "$1/qrt"
  [[ ! -d /usr/local/share/ca-certificates ]] || cp -rL /usr/local/share/ca-certificates "$1/usr/local/share"
  [[ ! -e /etc/pip.conf ]] || cp /etc/pip.conf "$1/etc"
  local name
  for name in $(compgen -e | grep -iE '^(https?_proxy|no_proxy|PIP_(CERT|INDEX_URL|DEFAULT_TIMEOUT))$'); do
    printf 'export %s=%q\n' "$name" "${!name}"
  done >"$1/readme.sh"
  readme_script >>"$1/readme.sh"
}

command_readme() (
  need git:git mmdebstrap:mmdebstrap
  source /etc/os-release
  [[ $ID == debian ]] || die "readme takes its release and mirror from this machine, which is not Debian"
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  chmod go+rx "$work" # Without root, mmdebstrap reads it as another user.
  prepare_bare_files "$work/files"
  apt-config dump --no-empty Acquire >"$work/apt.conf"
  # shellcheck disable=SC2016 # apt and mmdebstrap expand these.
  {
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' "Codename: $VERSION_CODENAME" | sed -n 1p)
    run='chroot "$1" env -i HOME=/root PATH=/usr/sbin:/usr/bin bash /readme.sh </dev/null'
  }
  mmdebstrap --variant=minbase --aptopt="$work/apt.conf" --customize-hook="sync-in $work/files /" \
    --customize-hook="$run" "$VERSION_CODENAME" /dev/null ${mirror:+"$mirror"}
)
