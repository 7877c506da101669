apiVersion: v1
kind: Namespace
metadata:
  name: epitaph-webhook
  labels:
    app.kubernetes.io/name: epitaph-webhook
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: epitaph-webhook
  namespace: epitaph-webhook
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app.kubernetes.io/name: epitaph-webhook }
  template:
    metadata:
      labels: { app.kubernetes.io/name: epitaph-webhook }
      annotations: { prometheus.io/scrape: 'true', prometheus.io/port: '9090' }
    spec:
      # It never calls the API.
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector: { kubernetes.io/os: linux }
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: epitaph-webhook }
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: webhook
          image: localhost/epitaph
          imagePullPolicy: IfNotPresent
          args:
            - webhook
            - --image=$(IMAGE)
            - --image-pull-policy=IfNotPresent
            - --listen=:8443
            - --metrics-listen=:9090
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
          env:
            - { name: IMAGE, value: localhost/epitaph }
            - { name: DOCKER_CONFIG, value: /login }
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
            requests: { cpu: 100m, memory: 96Mi }
            limits: { memory: 384Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          # No subPath: a file that is mounted by itself is never updated.
          volumeMounts:
            - { name: tls, mountPath: /tls, readOnly: true }
            - { name: login, mountPath: /login, readOnly: true }
      volumes:
        - name: tls
          secret: { secretName: epitaph-webhook-tls }
        # For --resolve-images, if a registry wants a login.
        - name: login
          secret: { secretName: epitaph-webhook-login, optional: true }
---
apiVersion: v1
kind: Service
metadata:
  name: epitaph-webhook
  namespace: epitaph-webhook
spec:
  selector: { app.kubernetes.io/name: epitaph-webhook }
  ports:
    - { name: https, port: 443, targetPort: https }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: epitaph-webhook
  namespace: epitaph-webhook
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: epitaph-webhook }
