#!/bin/sh
# Gives the webhook a certificate for a year, and makes the API server trust it. Run it again to renew.
# DIRECTORY keeps the authority that signs it. CONFIGURATION names the MutatingWebhookConfiguration, if you renamed it.
set -eu
directory=${1:?usage: certificate.sh DIRECTORY [KUBECTL-FLAG...]}
shift
configuration=mutatingwebhookconfiguration/${CONFIGURATION:-zz-epitaph}
first='.webhooks[0].clientConfig'
namespace=$(kubectl "$@" get "$configuration" --output="jsonpath={$first.service.namespace}")
service=$(kubectl "$@" get "$configuration" --output="jsonpath={$first.service.name}")
webhooks=$(kubectl "$@" get "$configuration" --output='jsonpath={.webhooks[*].name}')
trusted=$(kubectl "$@" get "$configuration" --output="jsonpath={$first.caBundle}")

umask 077
mkdir -p "$directory"
ca=$directory/ca
tls=$directory/tls
new_key() { openssl ecparam -genkey -noout -name prime256v1 -out "$1"; }
if [ ! -e "$ca.crt" ]; then
  new_key "$ca.key"
  openssl req -x509 -key "$ca.key" -subj /CN=epitaph-webhook-authority -days 3650 -out "$ca.crt"
fi
new_key "$tls.key"
openssl req -new -key "$tls.key" -subj /CN=epitaph-webhook -out "$tls.csr"
printf 'subjectAltName=DNS:%s.%s.svc\nextendedKeyUsage=serverAuth\n' "$service" "$namespace" >"$tls.ext"
openssl x509 -req -in "$tls.csr" -extfile "$tls.ext" -CA "$ca.crt" -CAkey "$ca.key" \
  -set_serial "0x$(openssl rand -hex 16)" -days 365 -out "$tls.crt"

# An earlier authority stays trusted, since the replicas use its certificate for a minute or two more.
earlier=$(printf %s "$trusted" | openssl base64 -d -A)
case $earlier in
  *"$(cat "$ca.crt")"*) bundle=$trusted ;;
  *) bundle=$({ cat "$ca.crt" && printf '%s\n' "$earlier"; } | openssl base64 -A) ;;
esac
for webhook in $webhooks; do
  kubectl "$@" patch "$configuration" --patch="{\"webhooks\":[{\"name\":\"$webhook\",\"clientConfig\":{\"caBundle\":\"$bundle\"}}]}"
done
kubectl "$@" create secret tls epitaph-webhook-tls --namespace="$namespace" --cert="$tls.crt" --key="$tls.key" \
  --dry-run=client --output=yaml | kubectl "$@" apply --server-side --force-conflicts --namespace="$namespace" --filename=-
