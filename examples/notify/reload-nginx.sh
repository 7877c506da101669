#!/bin/sh
# Reloads nginx from outside, knowing neither its process id nor its signal. Needs epitaph, nginx and curl on the PATH.
set -eu
work=$(mktemp -d)
export EPITAPH_GRAVEYARD="$work/graveyard"
trap 'epitaph stop proxy; rm -rf "$work"' EXIT

configure() {
  cat >"$work/nginx.conf" <<END
daemon off;
pid nginx.pid;
events {}
http {
  access_log off;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server { listen "unix:$work/http.sock"; return 200 "$1\n"; }
}
END
}
fetch() { curl --silent --unix-socket "$work/http.sock" http://localhost/; }

configure 'the old page'
epitaph --name proxy --ready "unix://$work/http.sock" --notifier reload=signal:HUP -- \
  nginx -e stderr -p "$work" -c nginx.conf &
epitaph wait proxy
fetch

configure 'the new page'
epitaph notify reload
# Success means that nginx was sent the signal. It changes its workers in its own time.
for _ in $(seq 300); do
  fetch | grep new && exit
  sleep 0.1
done
exit 1
