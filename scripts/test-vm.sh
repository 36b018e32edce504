#!/usr/bin/env bash
# Boots Debian's kernel with cgroup v2 alone, on this machine's files (read-only), and runs end-to-end
# tests there as root and as an ordinary user. Usage: test-vm.sh [END_TO_END_FILE...]
set -euo pipefail
# shellcheck source=scripts/common.sh
source scripts/common.sh

[[ $(uname -m) == x86_64 ]] || die "test-vm needs an x86-64 machine"
need_packages qemu-system-x86 busybox-static cpio kmod e2fsprogs procps python3
need_node_modules
build_programs release
vm=$PWD/build/vm
files=("$@")
((${#files[@]} > 0)) || files=(tests/e2e/limits.test.mjs tests/e2e/isolation.test.mjs)

fetch_kernel() {
  local package
  package=$(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image/ { print $2 }')
  mkdir -p "$vm/kernel"
  (cd "$vm" && apt-get -qq download "$package" && dpkg-deb -x "$package"_*.deb kernel)
  rm "$vm/$package"_*.deb
  depmod -b "$vm/kernel" "${package#linux-image-}"
}

make_initramfs() {
  local root=$vm/initramfs release
  release=$(ls "$vm/kernel/lib/modules")
  rm -rf "$root"
  mkdir -p "$root/modules" "$root/programs"
  cp /bin/busybox tests/vm/init "$root"
  install -m 755 build/release/bin/carrel* "$root/programs"
  modprobe -a -d "$vm/kernel" -S "$release" --show-depends \
    virtio_pci virtio_blk 9pnet_virtio 9p crc32c_generic ext4 overlay |
    awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | while read -r module; do
    cp "$module" "$root/modules"
    basename "$module" >>"$root/modules/order"
  done
  pwd -P >"$root/checkout"
  printf 'cd /run/checkout && exec %q --test --test-concurrency=1 --test-reporter=spec %s\n' \
    "$(command -v node)" "${files[*]@Q}" >"$root/tests"
  (cd "$root" && find . | cpio --quiet -o -H newc) >"$vm/initramfs.cpio"
}

compgen -G "$vm/kernel/lib/modules/*/modules.dep" >/dev/null || fetch_kernel
make_initramfs
rm -f "$vm/disk.img"
/sbin/mkfs.ext4 -q "$vm/disk.img" 2G >/dev/null

# Emulated, because that works everywhere, inside another virtual machine too.
qemu-system-x86_64 -accel tcg -cpu max -smp 2 -m 2G -nographic -no-reboot -nic none \
  -kernel "$vm"/kernel/boot/vmlinuz-* -initrd "$vm/initramfs.cpio" \
  -append "console=ttyS0 loglevel=1 panic=-1 cgroup_no_v1=all" \
  -drive "file=$vm/disk.img,format=raw,if=virtio" \
  -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
  </dev/null | tee "$vm/console.log"
grep -q '^tests ended with status 0' "$vm/console.log"
