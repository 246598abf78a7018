# shellcheck shell=bash
# Sourced by the other scripts. Changes to the project's root directory, and defines functions that install dependencies.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
export PATH=$PWD/.venv/bin:$PWD/.tools/bin:$PATH
unset PYTHONDONTWRITEBYTECODE # Without cached bytecode, each process takes seconds to start.

log_message() { echo "==> $*" >&2; }

# install_missing_commands COMMAND:PACKAGE... installs the Debian package of each command that is missing.
install_missing_commands() {
  local pair packages=()
  for pair; do command -v "${pair%%:*}" >/dev/null || packages+=("${pair#*:}"); done
  ((${#packages[@]})) || return 0
  log_message "installing ${packages[*]}"
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}" >/dev/null
}

install_uv() {
  command -v uv >/dev/null && return
  install_missing_commands pipx:pipx
  PIPX_HOME=$PWD/.tools/pipx PIPX_BIN_DIR=$PWD/.tools/bin pipx install uv >/dev/null
}

# install_pinned_environment DIRECTORY NAME creates a virtual environment with exactly the packages of requirements/NAME.txt.
install_pinned_environment() {
  install_uv
  [[ -d $1 ]] || uv venv -q "$1"
  uv pip install -q -p "$1" --require-hashes -r "requirements/$2.txt"
}

# install_service service|dev installs the service in .venv, with the requirements file of that name.
install_service() {
  log_message "installing the service in .venv"
  install_pinned_environment .venv "$1"
  uv pip install -q -p .venv --no-deps -e .
}
