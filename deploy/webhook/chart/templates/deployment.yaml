{{- include "epitaph.trust" . }}
{{- $annotations := deepCopy (.Values.podAnnotations | default dict) }}
{{- if not .Values.metrics.podMonitor }}
  {{- $annotations = merge $annotations (dict "prometheus.io/scrape" "true" "prometheus.io/port" "9090") }}
{{- end }}
{{- /* The kubelet takes a minute or two to update a mounted Secret, so a new authority starts new replicas. */}}
{{- with .trust.authority }}
  {{- $_ := set $annotations "checksum/authority" (sha256sum .Cert) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "epitaph.metadata" (list . "") | nindent 2 }}
spec:
  replicas: {{ int .Values.replicas }}
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels:
      {{- include "epitaph.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "epitaph.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        {{- toYaml $annotations | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      {{- range $key := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "epitaph.selector" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: webhook
          image: {{ include "epitaph.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - webhook
            - --image=$(IMAGE)
            - --image-pull-policy={{ .Values.image.pullPolicy }}
            - --listen=:8443
            - --metrics-listen=:9090
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            {{- with .Values.registries }}
            {{- if .allow }}
            - --resolve-images
            - {{ print "--allow-registry=" (join "," .allow) | quote }}
            - {{ print "--tag-ttl=" .tagTtl | quote }}
            {{- range .mirrors }}
            - {{ print "--registry-mirror=" . | quote }}
            {{- end }}
            {{- if not .pin }}
            - --no-pin
            {{- end }}
            {{- else if .mirrors }}
            {{- fail "registries.mirrors has no effect alone: list the registries and their mirrors in registries.allow" }}
            {{- end }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - { name: IMAGE, value: {{ include "epitaph.image" . | quote }} }
            - { name: DOCKER_CONFIG, value: /login }
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - { name: https, containerPort: 8443 }
            - { name: metrics, containerPort: 9090 }
          readinessProbe:
            httpGet: { scheme: HTTPS, port: https, path: /healthz }
            periodSeconds: 3
            timeoutSeconds: 3
          livenessProbe:
            httpGet: { scheme: HTTPS, port: https, path: /healthz }
            timeoutSeconds: 5
          resources:
            {{- .Values.resources | default dict | toYaml | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tls, mountPath: /tls, readOnly: true }
            - { name: login, mountPath: /login, readOnly: true }
      volumes:
        - name: tls
          secret: { secretName: {{ quote .trust.secret }} }
        - name: login
          secret: { secretName: {{ quote .Values.registries.loginSecret }}, optional: true }
