# shellcheck shell=bash
# as_root WHY SCRIPT [ARGS...]: unless this is root already, says why it must be and starts again under sudo.
as_root() {
  local why=$1; shift
  [ "$(id -u)" != 0 ] && [ "$(uname -s)" = Linux ] || return 0
  echo "This needs root, because $why." >&2
  type sudo >/dev/null 2>&1 || return 0
  # The user's own toolchain is used, so what root builds or downloads is handed back afterwards.
  local status=0 cargo_home=${CARGO_HOME:-$HOME/.cargo}
  sudo env PATH="$PATH:/usr/sbin:/sbin" CARGO_HOME="$cargo_home" RUSTUP_HOME="${RUSTUP_HOME:-$HOME/.rustup}" \
    bash -c 'trap "chown -R --from=root $1 target reports \"$2\"/registry 2>/dev/null" EXIT; "${@:3}"' \
    as-root "$(id -u):$(id -g)" "$cargo_home" "$@" || status=$?
  exit "$status"
}
