{{- define "epitaph.webhook" -}}
admissionReviewVersions: [v1]
clientConfig:
  service: { namespace: {{ quote .Release.Namespace }}, name: {{ include "epitaph.name" . }}, path: /mutate }
  {{- with .trust.bundle }}
  caBundle: {{ b64enc . }}
  {{- end }}
{{- /* The webhook could not be started again in a namespace that it serves. */}}
namespaceSelector:
  matchLabels: { epitaph/inject: {{ quote .Values.injectLabel }} }
  matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: {{ concat (list "kube-system" .Release.Namespace) (.Values.excludedNamespaces | default list) | uniq | toJson }}
    - { key: app.kubernetes.io/name, operator: NotIn, values: [epitaph-webhook] }
sideEffects: None
{{- end }}

{{- include "epitaph.trust" . }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- /* Webhooks are called in the order of these names, and we want to see the containers that the others add. */}}
  name: zz-{{ include "epitaph.name" . }}
  labels:
    {{- include "epitaph.labels" . | nindent 4 }}
  {{- if eq .Values.certificate.source "cert-manager" }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ include "epitaph.name" . }}
  {{- end }}
webhooks:
  - name: pods.epitaph.internal
    {{- include "epitaph.webhook" . | nindent 4 }}
    rules:
      - { apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE] }
    matchConditions:
      - name: is-annotated
        expression: has(object.metadata.annotations) && object.metadata.annotations.exists(key, key.startsWith('epitaph/'))
    failurePolicy: {{ .Values.failurePolicy }}
    reinvocationPolicy: IfNeeded
    timeoutSeconds: {{ int .Values.timeoutSeconds }}

  - name: workloads.epitaph.internal
    {{- include "epitaph.webhook" . | nindent 4 }}
    rules:
      - { apiGroups: [batch], apiVersions: [v1], resources: [jobs, cronjobs], operations: [CREATE, UPDATE] }
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments, statefulsets, daemonsets]
        operations: [CREATE, UPDATE]
    matchConditions:
      - name: is-annotated
        expression: >-
          [object, has(object.spec.jobTemplate) ? object.spec.jobTemplate.spec.template : object.spec.template].exists(it,
          has(it.metadata) && has(it.metadata.annotations) && it.metadata.annotations.exists(key, key.startsWith('epitaph/')))
    failurePolicy: Ignore
    timeoutSeconds: 5
