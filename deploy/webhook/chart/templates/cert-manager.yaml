{{- include "epitaph.trust" . }}
{{- if eq .Values.certificate.source "cert-manager" }}
{{- $name := include "epitaph.name" . }}
{{- if not .trust.authority }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "epitaph.metadata" (list . "-self-signed") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "epitaph.metadata" (list . "-authority") | nindent 2 }}
spec:
  isCA: true
  commonName: epitaph-webhook-authority
  secretName: {{ $name }}-authority
  duration: 87600h
  privateKey: { algorithm: ECDSA, size: 256, rotationPolicy: Never }
  issuerRef: { kind: Issuer, name: {{ $name }}-self-signed }
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "epitaph.metadata" (list . "-authority") | nindent 2 }}
spec:
  ca: { secretName: {{ $name }}{{ if .trust.authority }}-chart{{ end }}-authority }
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "epitaph.metadata" (list . "") | nindent 2 }}
spec:
  dnsNames: [{{ include "epitaph.host" . }}]
  secretName: {{ .trust.secret }}
  privateKey: { algorithm: ECDSA, size: 256, rotationPolicy: Always }
  usages: [digital signature, server auth]
  issuerRef: { kind: Issuer, name: {{ $name }}-authority }
{{- end }}
