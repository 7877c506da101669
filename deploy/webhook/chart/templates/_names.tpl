{{/* A Service's name has to start with a letter and hold no dot, while a release's need not. */}}
{{- define "epitaph.name" -}}
{{- hasPrefix "epitaph" .Release.Name | ternary "" "epitaph-" }}{{ .Release.Name | replace "." "-" }}
{{- end }}

{{- define "epitaph.host" -}}
{{ include "epitaph.name" . }}.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "epitaph.selector" -}}
app.kubernetes.io/name: epitaph-webhook
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "epitaph.labels" -}}
{{ include "epitaph.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | replace "+" "_" | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service | quote }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | quote }}
{{- end }}

{{/* Takes the chart's context, a suffix for the name and, if there are any, more labels. */}}
{{- define "epitaph.metadata" -}}
{{- $top := index . 0 -}}
name: {{ include "epitaph.name" $top }}{{ index . 1 }}
namespace: {{ $top.Release.Namespace | quote }}
labels:
  {{- merge (include "epitaph.labels" $top | fromYaml) (slice . 2 | first | default dict) | toYaml | nindent 2 }}
{{- end }}

{{- define "epitaph.image" -}}
{{- with .Values.image }}
{{- required "image.repository is not set: give the epitaph image that you pushed, as in --set image.repository=registry.example/epitaph" .repository }}
{{- if or .tag (not .digest) }}:{{ .tag | default ($.Chart.AppVersion | replace "+" "_") }}{{ end }}
{{- with .digest }}@{{ . }}{{ end }}
{{- end }}
{{- end }}
