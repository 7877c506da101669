#!/bin/sh
# busybox-root.sh DIRECTORY: the base of the kubexit image, from this machine's package busybox-static.
# Debian's build is taken because Debian also serves its exact source, which the GPL makes us pass on.
set -eu
root=${1:?usage: busybox-root.sh DIRECTORY}

mkdir -p "$root/bin" "$root/etc" "$root/licenses" "$root/root" "$root/tmp" "$root/usr"
chmod 1777 "$root/tmp"
ln -s ../bin "$root/usr/bin"
cp /bin/busybox "$root/bin/"
for applet in $(/bin/busybox --list); do
  [ "$applet" = busybox ] || ln -s busybox "$root/bin/$applet"
done
printf '%s\n' 'root:x:0:0::/root:/bin/sh' 'nobody:x:65534:65534::/:/bin/false' >"$root/etc/passwd"
printf '%s\n' 'root:x:0:' 'nobody:x:65534:' >"$root/etc/group"

cp /usr/share/doc/busybox-static/copyright "$root/licenses/busybox.txt"
dpkg-query --show --showformat='${Package} ${Version}, from the source package ${source:Package} ${source:Version}
  built using ${Built-Using}\n' busybox-static >"$root/licenses/busybox-origin.txt"
