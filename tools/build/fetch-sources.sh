#!/bin/sh
# fetch-sources.sh DIRECTORY LIST...: downloads the Debian source packages that the lists name, at their exact versions.
# A list is licenses/libraries-ARCH.txt or licenses/busybox-origin.txt. It changes none of apt's own state.
set -eu
[ $# -ge 2 ] || { echo 'usage: fetch-sources.sh DIRECTORY LIST...' >&2; exit 2; }
output=$1
shift

for list; do
  grep -q 'from the source package' "$list" ||
    { echo "$list names no source package: build on Debian, or with the Dockerfile" >&2; exit 1; }
done
# "from the source package NAME VERSION", and "NAME (= VERSION)" for code that a package took from another.
packages=$(grep -hoE 'source package [^ ]+ [^ ]+|[^ ]+ \(= [^)]+\)' "$@" |
  sed -E 's/^source package //; s/\(= |\)//g; s/ /=/' | sort -u)

state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
mkdir -p "$state/lists/partial" "$state/parts" "$output"
# shellcheck disable=SC2016 # The placeholders are apt's.
apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)' 'Origin: Debian' 'Identifier: Packages' |
  awk '!seen[$0]++' >"$state/sources.list"
[ -s "$state/sources.list" ] || { echo 'apt knows no Debian mirror: run apt-get update' >&2; exit 1; }
apt_get() {
  apt-get -qq -o "Dir::Etc::SourceList=$state/sources.list" -o "Dir::Etc::SourceParts=$state/parts" \
    -o "Dir::State::Lists=$state/lists" -o "Dir::Cache=$state" -o "APT::Sandbox::User=$(id -un)" "$@"
}

apt_get update --error-on=any
cd "$output"
for package in $packages; do
  apt_get source --only-source --download-only "$package" ||
    { echo "cannot fetch the source of $package: if it has been superseded, upgrade and build again" >&2; exit 1; }
done
