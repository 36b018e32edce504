#!/bin/sh
# The least that a container engine does, for tests of providers. It needs root.
# Usage: box.sh FOLDER create|enter|stop|destroy NAME [COMMAND...]
set -eu
box=$1/$3
verb=$2
shift 3

create() {
  mkdir "$box" "$box/root"
  cd "$box/root"
  mkdir -p usr etc/alternatives dev proc run tmp var/tmp root
  chmod 1777 tmp var/tmp
  for name in bin sbin lib lib64; do ln -s "usr/$name" "$name"; done
  echo root:x:0:0::/root:/bin/sh >etc/passwd
  echo 127.0.0.1 localhost >etc/hosts
}

# As the first process of its namespaces.
boot() {
  cd "$box/root"
  mount --bind . .
  cd "$box/root"
  for name in usr etc/alternatives; do mount -o bind,ro "/$name" "$name"; done
  mount -t proc none proc
  for name in dev run; do mount -t tmpfs -o mode=755 none "$name"; done
  for name in null zero urandom tty; do touch "dev/$name" && mount --bind "/dev/$name" "dev/$name"; done
  mkdir dev/pts dev/shm
  mount -t devpts -o newinstance none dev/pts
  ln -s pts/ptmx dev/ptmx
  ln -s /proc/self/fd dev/fd
  busybox ip link set lo up
  read -r pid _ </proc/self/stat
  exec chroot . sh -c "echo $pid; exec >&-; while :; do tail -f /dev/null; done"
}

stop() {
  [ -e "$box/pid" ] || return 0
  pid=$(cat "$box/pid")
  rm "$box/pid"
  kill -KILL "$pid"
  while [ -e "/proc/$pid" ]; do sleep 0.01; done
}

if [ "$verb" = boot ]; then boot; fi
exec 9<"${box%/*}"
flock 9
case $verb in
  create) create ;;
  stop) stop ;;
  destroy) stop && rm -rf "$box" ;;
  enter)
    [ -d "$box" ] || exit 66
    if [ ! -e "$box/pid" ]; then
      # In a session of its own, so that it is recorded even if its caller is killed.
      # shellcheck disable=SC2016
      setsid -w sh -c 'unshare --pid --mount --net --fork sh "$0" "${1%/*}" boot "${1##*/}" 9<&- 2>&- |
        { head -n 1 >"$1/pid"; kill -USR1 $$; } & trap exit USR1; wait' "$0" "$box" </dev/null >/dev/null 2>&1 || :
    fi
    exec nsenter --target "$(cat "$box/pid")" --pid --mount --net --root --wd env -i PATH=/usr/sbin:/usr/bin "$@" 9<&-
    ;;
esac
