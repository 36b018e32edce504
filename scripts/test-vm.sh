#!/usr/bin/env bash
# Boots Debian's kernel with cgroup v2 alone, and runs tests there as root and as an ordinary user.
# The first boot has no init system, and runs end-to-end files on this machine's own (read-only) root.
# The second is a Debian of its own with systemd, and runs tests/vm/systemd.test.mjs.
# Usage: test-vm.sh [--systemd|END_TO_END_FILE...], which picks one boot.
# CARREL_TEST_PROGRAMS may name a folder of programs, and then nothing is built.
set -euo pipefail
# shellcheck source=scripts/common.sh
source scripts/common.sh

# Debian 12's Node is too old for the other tests, but enough for this one.
GUEST_PACKAGES=systemd-sysv,libpam-systemd,dbus,dbus-user-session,nodejs

[[ $(uname -m) == x86_64 ]] || die "test-vm needs an x86-64 machine"
need_packages qemu-system-x86 busybox-static cpio kmod e2fsprogs
[[ -n ${CARREL_TEST_PROGRAMS:-} ]] || build_programs release
programs=${CARREL_TEST_PROGRAMS:-build/release/bin}
vm=$PWD/build/vm
initramfs=$vm/initramfs

fetch_kernel() {
  local package
  package=$(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image/ { print $2 }')
  mkdir -p "$vm/kernel"
  (cd "$vm" && apt-get -qq download "$package" && dpkg-deb -x "$package"_*.deb kernel)
  rm "$vm/$package"_*.deb
  depmod -b "$vm/kernel" "${package#linux-image-}"
}

# A root of its own, because systemd on this machine's would start this machine's services.
make_debian() {
  local as_root=() root=$vm/debian suite
  need_packages mmdebstrap
  ((EUID == 0)) || as_root=(sudo)
  # The same release as here, so that the programs' libraries suit it.
  suite=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
  say "making a Debian $suite with systemd"
  "${as_root[@]}" rm -rf --one-file-system "$root" "$1.part"
  "${as_root[@]}" mmdebstrap --quiet --variant=minbase --include="$GUEST_PACKAGES" "$suite" "$root"
  truncate -s 4G "$1.part"
  "${as_root[@]}" /sbin/mkfs.ext4 -q -d "$root" "$1.part"
  "${as_root[@]}" rm -rf --one-file-system "$root"
  mv "$1.part" "$1"
}

# start_initramfs INIT MODULE...
start_initramfs() {
  local init=$1 release
  shift
  release=$(ls "$vm/kernel/lib/modules")
  rm -rf "$initramfs"
  mkdir -p "$initramfs/modules" "$initramfs/programs"
  cp /bin/busybox "$initramfs"
  cp "$init" "$initramfs/init"
  install -m 755 "$programs"/carrel* "$initramfs/programs"
  modprobe -a -d "$vm/kernel" -S "$release" --show-depends \
    virtio_pci virtio_blk crc32c_generic ext4 overlay "$@" |
    awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | while read -r module; do
    cp "$module" "$initramfs/modules"
    basename "$module" >>"$initramfs/modules/order"
  done
}

# boot LOG QEMU_ARGUMENT...
boot() {
  local log=$vm/$1
  shift
  (cd "$initramfs" && find . | cpio --quiet -o -H newc -R 0:0) >"$vm/initramfs.cpio"
  # Emulated, because that works everywhere. Inside another virtual machine, KVM may open and then hang.
  qemu-system-x86_64 -accel tcg -cpu max -smp 2 -nographic -no-reboot -nic none \
    -kernel "$vm"/kernel/boot/vmlinuz-* -initrd "$vm/initramfs.cpio" \
    -append "console=ttyS0 loglevel=1 panic=-1 cgroup_no_v1=all" "$@" </dev/null | tee "$log"
  grep -q '^tests ended with status 0' "$log"
}

# test_without_systemd FILE...
test_without_systemd() {
  need_packages procps python3
  need_node_modules
  start_initramfs tests/vm/init 9pnet_virtio 9p
  pwd -P >"$initramfs/checkout"
  printf 'cd /run/checkout && exec %q --test --test-concurrency=1 --test-reporter=spec %s\n' \
    "$(command -v node)" "${*@Q}" >"$initramfs/tests"
  rm -f "$vm/disk.img"
  /sbin/mkfs.ext4 -q "$vm/disk.img" 2G >/dev/null
  boot console.log -m 2G -drive "file=$vm/disk.img,format=raw,if=virtio" \
    -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap
}

test_with_systemd() {
  local image
  image=$vm/debian-$(cat /etc/os-release - <<<"$GUEST_PACKAGES" | cksum | cut -d ' ' -f 1).img
  [[ -f $image ]] || make_debian "$image"
  start_initramfs tests/vm/init-systemd autofs4
  mkdir "$initramfs/libraries" "$initramfs/checkout"
  # ldd fails on the static programs.
  { ldd "$initramfs"/programs/* 2>/dev/null || true; } | awk '$2 == "=>" { print $3 }' | sort -u |
    xargs cp -t "$initramfs/libraries"
  cp -R --parents tests/vm tests/e2e/support "$initramfs/checkout"
  chmod -R a+rX "$initramfs"
  # The ceilings on processes follow from the memory, and with less they would lower Carrel's default.
  boot systemd.log -m 4G -drive "file=$image,format=raw,if=virtio,snapshot=on"
}

compgen -G "$vm/kernel/lib/modules/*/modules.dep" >/dev/null || fetch_kernel
if [[ ${1:-} == --systemd ]]; then
  (($# == 1)) || die "--systemd takes no files"
  test_with_systemd
elif (($# > 0)); then
  test_without_systemd "$@"
else
  test_without_systemd tests/e2e/limits.test.mjs tests/e2e/isolation.test.mjs
  test_with_systemd
fi
