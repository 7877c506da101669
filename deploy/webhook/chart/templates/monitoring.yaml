{{- if .Values.metrics.podMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "epitaph.metadata" (list . "" .Values.metrics.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "epitaph.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
{{- end }}

{{- if .Values.metrics.prometheusRule }}
{{- $rules := .Files.Get "alerts.yaml" | fromYaml }}
{{- /* Each metric is narrowed to this namespace, or another release's replicas would hide that ours are down. */}}
{{- range (first $rules.groups).rules }}
  {{- $narrowed := printf "${1}{namespace=%q,${2}}" $.Release.Namespace }}
  {{- $_ := set . "expr" (regexReplaceAll `(epitaph_webhook_\w+)(?:\{(.*?)\})?` .expr $narrowed | replace ",}" "}") }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "epitaph.metadata" (list . "" .Values.metrics.labels) | nindent 2 }}
spec:
  {{- toYaml $rules | nindent 2 }}
{{- end }}
