{{- include "epitaph.trust" . }}
{{- with .trust.authority }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "epitaph.metadata" (list $ "-chart-authority") | nindent 2 }}
type: kubernetes.io/tls
data:
  tls.crt: {{ .Cert | b64enc }}
  tls.key: {{ .Key | b64enc }}
{{- end }}

{{- if eq .Values.certificate.source "chart" }}
{{- $days := int .Values.certificate.days }}
{{- $now := now | unixEpoch | int64 }}
{{- $old := lookup "v1" "Secret" .Release.Namespace .trust.secret }}
{{- /* A template cannot read a certificate's dates, so the Secret's annotations hold them. */}}
{{- $issued := dig "metadata" "annotations" "epitaph.internal/issued" "0" $old | int64 }}
{{- $oldDays := dig "metadata" "annotations" "epitaph.internal/days" "0" $old | int }}
{{- $data := pick ($old.data | default dict) "tls.crt" "tls.key" }}
{{- if or .trust.isNew (ne $days $oldDays) (gt (sub $now $issued) (mul $days 43200)) }}
  {{- $made := genSignedCertWithKey "epitaph-webhook" nil (list (include "epitaph.host" .)) $days .trust.authority (genPrivateKey "ecdsa") }}
  {{- $data = dict "tls.crt" (b64enc $made.Cert) "tls.key" (b64enc $made.Key) }}
  {{- $issued = $now }}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "epitaph.metadata" (list . "-chart-tls") | nindent 2 }}
  annotations:
    epitaph.internal/issued: {{ $issued | quote }}
    epitaph.internal/days: {{ $days | quote }}
type: kubernetes.io/tls
data:
  {{- toYaml $data | nindent 2 }}
{{- end }}
