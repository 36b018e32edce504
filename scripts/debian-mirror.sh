#!/usr/bin/env bash
# Makes what tests/e2e/support/debian.mjs serves, so that tests can run apt-get with only loopback:
# build/debian/root.tar, a minimal root of the release that is running, and build/debian/mirror, a
# flat repository of PACKAGES with all that they need and that root lacks.
set -euo pipefail
# shellcheck source=scripts/common.sh
source scripts/common.sh

# The last three are for the image `host`, which is unlikely to have them.
PACKAGES=(postgresql python3 python3-psycopg2 ca-certificates make wget xz-utils busybox-static
  hello figlet cowsay)

folder=$PWD/build/debian
inputs=$(cat /etc/os-release scripts/debian-mirror.sh | cksum)
[[ $(cat "$folder/inputs" 2>/dev/null) != "$inputs" ]] || exit 0

as_root=()
((EUID == 0)) || as_root=(sudo)
if ! command -v apt-get >/dev/null || ! command -v "${as_root[0]:-true}" >/dev/null; then
  say "the tests of apt-get need a Debian root, and making one needs apt-get, and root or sudo"
  exit
fi

need_packages mmdebstrap dpkg-dev
suite=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
say "making a Debian $suite and a mirror for it"

# Outside the checkout, which apt's own user may not be able to enter.
draft=$(mktemp -d /var/tmp/carrel-debian-XXXXXX)
trap '"${as_root[@]}" rm -rf --one-file-system "$draft"' EXIT
chmod 755 "$draft"
mkdir "$draft/mirror"

# The distribution's own among the configured sources. It prints none until they have been fetched.
sources() {
  # shellcheck disable=SC2016  # These are apt's variables.
  apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) $(COMPONENT)' 'Created-By: Packages' |
    grep -E " $suite(-updates|-security)? main$" | sort -u
}
sources >/dev/null || "${as_root[@]}" apt-get -qq update
(
  umask 077
  sources >"$draft/sources.list" || die "apt has no source for $suite"
  apt-config dump Acquire::http Acquire::https >"$draft/apt.conf"
)

# Runs outside the root, which is $1, while that still has the sources' lists.
cat >"$draft/finish" <<'HOOK'
#!/bin/sh -e
mirror=$(dirname "$0")/mirror
APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get -qq install --download-only --no-install-recommends $PACKAGES
mv "$1"/var/cache/apt/archives/*.deb "$mirror"
cd "$1"
rm -rf etc/apt/sources.list.d/* etc/apt/apt.conf.d/99mmdebstrap var/lib/apt/lists/*
echo 'deb [trusted=yes] http://mirror.test/ ./' >etc/apt/sources.list
# These two were copied from outside.
rm -f etc/hostname etc/resolv.conf
echo debian >etc/hostname
HOOK
chmod +x "$draft/finish"

# Its own clean-up of the lists would fetch from the new source.
"${as_root[@]}" env PACKAGES="${PACKAGES[*]}" mmdebstrap --quiet --variant=apt --format=tar \
  --skip=cleanup/apt/lists --aptopt="$draft/apt.conf" --customize-hook="$draft/finish" \
  "$suite" - "$draft/sources.list" </dev/null >"$draft/root.tar"

rm -rf "$folder"
mkdir -p "$folder/mirror"
mv "$draft/root.tar" "$folder"
# Without the versions, whose escaped epochs would be escaped again in a URL.
for package in "$draft"/mirror/*.deb; do
  name=${package##*/}
  cp "$package" "$folder/mirror/${name%%_*}.deb"
done
cd "$folder/mirror"
dpkg-scanpackages . >Packages 2>/dev/null
printf 'Date: %s\nSHA256:\n %s %s Packages\n' "$(date -Ru -d @0)" \
  "$(sha256sum <Packages | cut -d ' ' -f 1)" "$(wc -c <Packages)" >Release
echo "$inputs" >"$folder/inputs"
