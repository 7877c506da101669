# When the pod is deleted, the kubelet sends TERM to both containers at once. The proxy holds its TERM until the app,
# which needs it to finish its work, has ended.
apiVersion: v1
kind: ConfigMap
metadata:
  name: worker-roles
data:
  EPITAPH_KEYSTONES: app
  EPITAPH_SIDECARS: proxy
  EPITAPH_RELEASE_ON: never
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: worker-files
data:
  haproxy.cfg: |
    global
      maxconn 100
    defaults
      mode http
      timeout connect 5s
      timeout client 30s
      timeout server 30s
    frontend outbound
      bind 127.0.0.1:8080
      http-request return status 200 content-type text/plain string "ok"
  app.sh: |
    send() {
      if wget -qO /dev/null http://127.0.0.1:8080/; then echo "$1: sent"; else echo "$1: FAILED"; fi
      sleep 0.2
    }
    trap 'draining=yes' TERM
    until [ "$draining" ]; do send work; done
    for item in $(seq 15); do send "drain $item"; done
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  selector:
    matchLabels: { app: worker }
  template:
    metadata:
      labels: { app: worker }
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        seccompProfile: { type: RuntimeDefault }
      volumes:
        - { name: epitaph, emptyDir: {} }
        - { name: graveyard, emptyDir: {} }
        - { name: files, configMap: { name: worker-files } }
      initContainers:
        - name: epitaph
          image: localhost/epitaph
          imagePullPolicy: IfNotPresent
          args: [install, /opt/epitaph/]
          volumeMounts:
            - { name: epitaph, mountPath: /opt/epitaph }
          securityContext: &restricted
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
      containers:
        - name: app
          image: localhost/example/busybox:1
          command: [/opt/epitaph/epitaph, --name=app, --]
          args: [sh, /etc/worker/app.sh]
          envFrom: [{ configMapRef: { name: worker-roles } }]
          volumeMounts:
            - { name: epitaph, mountPath: /opt/epitaph, readOnly: true }
            - { name: graveyard, mountPath: /graveyard }
            - { name: files, mountPath: /etc/worker }
          securityContext: *restricted
        - name: proxy
          image: localhost/example/haproxy:1
          command: [/opt/epitaph/epitaph, --name=proxy, '--ready=http://localhost:8080/', --]
          args: [haproxy, -db, -f, /etc/worker/haproxy.cfg]
          envFrom: [{ configMapRef: { name: worker-roles } }]
          volumeMounts:
            - { name: epitaph, mountPath: /opt/epitaph, readOnly: true }
            - { name: graveyard, mountPath: /graveyard }
            - { name: files, mountPath: /etc/worker }
          securityContext: *restricted
