{{/*
Works out who signs the certificate and whom the API server trusts, and leaves that in .trust. Every template has to see
the same new authority, so only the first call makes one.
  authority  The chart's own authority, if it is in use.
  isNew      Whether that authority was made just now.
  bundle     The caBundle, in PEM. It is empty if only cert-manager knows it.
  secret     The name of the Secret that the replicas mount.
*/}}
{{- define "epitaph.trust" }}
{{- if not .trust }}
  {{- $name := include "epitaph.name" . }}
  {{- $values := .Values.certificate }}
  {{- $trust := dict "bundle" "" }}

  {{- $kept := dict }}
  {{- with (lookup "v1" "Secret" .Release.Namespace (print $name "-chart-authority")).data }}
    {{- $kept = buildCustomCert (get . "tls.crt") (get . "tls.key") }}
  {{- end }}
  {{- $trusted := "" }}
  {{- $registration := lookup "admissionregistration.k8s.io/v1" "MutatingWebhookConfiguration" "" (print "zz-" $name) }}
  {{- with $registration.webhooks }}
    {{- $trusted = (first .).clientConfig.caBundle | default "" | b64dec }}
  {{- end }}

  {{- if and (ne $values.source "secret") (or $values.secretName $values.authority) }}
    {{- fail "certificate.secretName and certificate.authority have no effect alone: set certificate.source=secret as well" }}
  {{- end }}

  {{- if eq $values.source "chart" }}
    {{- $_ := set $trust "secret" (print $name "-chart-tls") }}
    {{- if $kept }}
      {{- $_ = set $trust "authority" $kept }}
      {{- $_ = set $trust "bundle" $kept.Cert }}
    {{- else }}
      {{- /* The authority outlasts every certificate, so nobody has to watch its expiry. */}}
      {{- $made := genCAWithKey "epitaph-webhook-authority" 36500 (genPrivateKey "ecdsa") }}
      {{- $_ = set $trust "authority" $made }}
      {{- $_ = set $trust "isNew" true }}
      {{- /* The old replicas serve on during the rollout, so their authority stays trusted until the next upgrade. */}}
      {{- $_ = set $trust "bundle" (print $made.Cert $trusted) }}
    {{- end }}

  {{- else if eq $values.source "cert-manager" }}
    {{- $_ := set $trust "secret" (print $name "-tls") }}
    {{- /* After a switch, cert-manager signs with the chart's authority, so the API server's trust has no gap. */}}
    {{- if $kept }}
      {{- $_ = set $trust "authority" $kept }}
      {{- $_ = set $trust "bundle" ($trusted | default $kept.Cert) }}
    {{- end }}

  {{- else }}
    {{- $_ := set $trust "secret" (required "certificate.secretName is not set: name the Secret that holds your certificate" $values.secretName) }}
    {{- $own := required "certificate.authority is not set: give it with --set-file certificate.authority=ca.crt" $values.authority }}
    {{- $_ = set $trust "bundle" (print (trim (toString $own)) "\n" ($kept.Cert | default "")) }}
  {{- end }}

  {{- /* Helm 4 will not change a field that cert-manager wrote, and finds that out only after it has replaced the replicas. */}}
  {{- range dig "metadata" "managedFields" list $registration }}
    {{- if and $trust.bundle (contains "cainjector" .manager) }}
      {{- if not (contains (trim $trust.bundle) $trusted) }}
        {{- fail "cert-manager has set this release's authority, so an upgrade cannot change it: uninstall the release, and install it with these values" }}
      {{- end }}
      {{- $_ := set $trust "bundle" $trusted }}
    {{- end }}
  {{- end }}
  {{- $_ := set . "trust" $trust }}
{{- end }}
{{- end }}
