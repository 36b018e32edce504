# shellcheck shell=bash
# Shared by ./dev and the scripts beside this one, which run at the top of the checkout.

BUILD_PACKAGES=(g++ cmake ninja-build ccache mold pkg-config libcli11-dev libfmt-dev libseccomp-dev
  libspdlog-dev libsqlite3-dev libtomlplusplus-dev libarchive-dev libgit2-dev libcurl4-openssl-dev libssl-dev
  libidn2-dev libpq-dev libre2-dev libvterm-dev libwslay-dev zlib1g-dev libnghttp2-dev libbrotli-dev libzstd-dev)
TEST_PACKAGES=(libgtest-dev libgmock-dev librapidcheck-dev)

say() { echo "dev: $*" >&2; }

die() {
  say "$*"
  exit 1
}

# phase NAME COMMAND...
# Runs the command, and says how long it took.
phase() {
  local name=$1 began=$SECONDS took
  shift
  "$@"
  took=$((SECONDS - began))
  say "$(printf '%s took %d:%02d' "$name" $((took / 60)) $((took % 60)))"
}

is_installed() { [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }

need_packages() {
  local package missing=() as_root=()
  if ! command -v apt-get >/dev/null; then
    say "there is no apt-get here, so make sure that you have the equivalents of: $*"
    return
  fi
  for package in "$@"; do is_installed "$package" || missing+=("$package"); done
  ((${#missing[@]} > 0)) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "installing ${missing[*]}"
  "${as_root[@]}" apt-get -qq update
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get -qq install -y --no-install-recommends "${missing[@]}" >/dev/null
}

# For a server whose package would start it as a service. Its programs are staged with ours.
# need_unpacked PACKAGE PROGRAM_PATH
need_unpacked() {
  local folder=$PWD/build/unpacked
  [[ ! -x $2 && ! -x $folder/bin/${2##*/} ]] || return 0
  say "unpacking $1"
  mkdir -p "$folder/bin"
  # A machine that has every other package may have no lists yet.
  apt-cache show "$1" &>/dev/null || apt-get -qq update
  (cd "$folder" && apt-get -qq download "$1" && dpkg-deb --extract "$1"_*.deb . && rm "$1"_*.deb)
  cp "$folder$2" "$folder/bin"
}

# Prints the folder of programs from conda-forge, or nothing if there is no micromamba to get them.
# need_conda NAME PACKAGE...
need_conda() {
  local folder=${XDG_CACHE_HOME:-$HOME/.cache}/carrel-conda/$1
  shift
  if [[ ! -e $folder/complete ]]; then
    command -v micromamba >/dev/null || return 0
    say "installing $*"
    rm -rf "$folder"
    micromamba create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge "$@" >&2 || return
    touch "$folder/complete"
  fi
  echo "$folder/bin"
}

need_cluster_servers() {
  local folder
  compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || need_packages postgresql
  need_packages nftables busybox-static curl
  folder=$(need_conda seaweedfs seaweedfs=4.18)
  export CARREL_TEST_WEED=${folder:+$folder/weed}
}

need_sshd() {
  need_packages openssh-client libwrap0
  need_unpacked openssh-server /usr/sbin/sshd
}

need_build_packages() {
  # The default Boost of Debian 12 and Ubuntu 22.04 is too old; later releases have a new enough one.
  local boost=libboost-dev
  if grep -Eq '^VERSION_CODENAME=(bookworm|jammy)$' /etc/os-release; then boost=libboost1.81-dev; fi
  need_packages "${BUILD_PACKAGES[@]}" "$boost" "$@"
}

# node_is_at_least MAJOR MINOR
node_is_at_least() {
  node -e 'const [major, minor] = process.versions.node.split(".");
    process.exit(major * 100 + +minor < process.argv[1] ? 1 : 0)' $(($1 * 100 + $2))
}

need_node_modules() {
  command -v npm >/dev/null || need_packages nodejs npm
  # Debian 12's is too old for the console's build, and for the tests.
  if ! node_is_at_least 20 19; then
    need_new_node
    mkdir -p build/node/path
    ln -sf ../bin/{node,npm,npx} build/node/path
    PATH=$PWD/build/node/path:$PATH
  fi
  if ! cmp -s package-lock.json node_modules/.installed-lock; then
    npm ci --ignore-scripts --no-audit --no-fund --loglevel=error >&2
    cp package-lock.json node_modules/.installed-lock
  fi
}

# Sets NEW_NODE to a Node for the E2B SDK, which needs 22.19: this one, or else the harnesses' own.
# shellcheck disable=SC2034  # It is for the caller.
need_new_node() {
  local package folder=$PWD/build/node
  NEW_NODE=$(node -p process.execPath)
  node_is_at_least 22 19 && return
  NEW_NODE=$folder/bin/node
  ! cmp -s harnesses/node.json "$folder/pins.json" || return 0
  need_packages ca-certificates curl libarchive-tools zstd
  node scripts/fetch-harnesses.mjs node
  rm -rf "$folder"
  mkdir -p "$folder"
  for package in $(node -e 'import("./tests/harness/support/packages.mjs").then(
    ({ nodePackages }) => nodePackages().forEach(({ file }) => console.log(file)))'); do
    bsdtar -xOf "$package" 'pkg-*.tar.zst' | bsdtar -xf - -C "$folder" --exclude include
  done
  cp harnesses/node.json "$folder/pins.json"
}

configure() {
  cmake --preset "$@" --log-level=WARNING >/dev/null
}

# The daemon looks for it beside itself.
build_console() {
  need_node_modules
  scripts/console.sh build >&2
  ln -sfn ../../console "build/$1/bin/console"
}

# build_programs PRESET
build_programs() {
  local preset=$1
  if [[ $preset == release ]]; then need_build_packages; else need_build_packages "${TEST_PACKAGES[@]}"; fi
  [[ -f build/$preset/build.ninja ]] || configure "$preset"
  cmake --build "build/$preset" --parallel "$(nproc)" \
    --target carrel carreld carrel-launcher carrel-guest carrel-content carrel-connect carrel-host >&2
  build_console "$preset"
}

# With the tests and the benchmark.
configure_everything() {
  need_build_packages "${TEST_PACKAGES[@]}"
  configure "$1" -DCARREL_DEVELOPER=ON
}

build_everything() {
  configure_everything "$1"
  cmake --build "build/$1" --parallel "$(nproc)" >&2
  build_console "$1"
}

make_package() {
  need_packages dpkg-dev file
  build_programs release
  rm -f build/release/carrel_*.deb build/release/carrel-*.tar.gz
  (umask 022 && cd build/release && cpack >/dev/null)
  ls build/release/carrel_*.deb build/release/carrel-*.tar.gz
}

# Copies a build's programs to $STAGE, where any user can run them. The checkout may be in a home
# folder that others cannot enter.
stage_programs() {
  if [[ -z ${STAGE:-} ]]; then
    STAGE=$(mktemp -d /var/tmp/carrel-stage-XXXXXX)
    chmod 755 "$STAGE"
    trap 'rm -rf "$STAGE"' EXIT
  fi
  install -m 755 "build/$1"/bin/carrel* "$STAGE"
  cp -R build/console "$STAGE"
  chmod -R a+rX "$STAGE/console"
  if [[ -d build/unpacked/bin ]]; then install -m 755 build/unpacked/bin/* "$STAGE"; fi
}
