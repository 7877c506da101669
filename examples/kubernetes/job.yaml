# A Job with two sidecars. They start in order, the job runs, they stop in reverse order, and the Job completes.
# It needs no RBAC, and passes the "restricted" Pod Security level.
apiVersion: v1
kind: ConfigMap
metadata:
  name: report-roles
data:
  EPITAPH_KEYSTONES: job
  EPITAPH_SIDECARS: logs,proxy
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: report-nginx
data:
  nginx.conf: |
    daemon off;
    pid /work/nginx.pid;
    events {}
    http {
      access_log /work/access.log;
      client_body_temp_path /work/body;
      proxy_temp_path /work/proxy;
      fastcgi_temp_path /work/fastcgi;
      uwsgi_temp_path /work/uwsgi;
      scgi_temp_path /work/scgi;
      server {
        listen 8080;
        location / { return 200 "nginx served $uri\n"; }
      }
    }
---
apiVersion: batch/v1
kind: Job
metadata:
  name: report
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        seccompProfile: { type: RuntimeDefault }
      volumes:
        - { name: epitaph, emptyDir: {} }
        - { name: graveyard, emptyDir: {} }
        - { name: work, emptyDir: {} }
        - { name: nginx, configMap: { name: report-nginx } }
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
        - name: job
          image: localhost/example/busybox:1
          command: [/opt/epitaph/epitaph, --name=job, --]
          args: [sh, -ec, 'for page in 1 2 3; do wget -qO- http://127.0.0.1:8080/page/$page; done']
          envFrom: [{ configMapRef: { name: report-roles } }]
          resources: { limits: { memory: 64Mi } }
          volumeMounts:
            - { name: epitaph, mountPath: /opt/epitaph, readOnly: true }
            - { name: graveyard, mountPath: /graveyard }
          securityContext: *restricted
        - name: proxy
          image: localhost/example/nginx:1
          command: [/opt/epitaph/epitaph, --name=proxy, '--ready=tcp://localhost:8080', --stop-signal=QUIT, --]
          args: [nginx, -e, stderr, -c, /etc/report/nginx.conf]
          envFrom: [{ configMapRef: { name: report-roles } }]
          volumeMounts:
            - { name: epitaph, mountPath: /opt/epitaph, readOnly: true }
            - { name: graveyard, mountPath: /graveyard }
            - { name: work, mountPath: /work }
            - { name: nginx, mountPath: /etc/report }
          securityContext: *restricted
        # tail looks once a second, so the delay lets it pass on the last lines.
        - name: logs
          image: localhost/example/busybox:1
          command: [/opt/epitaph/epitaph, --name=logs, --stop-delay=3s, --]
          args: [tail, -n, '+1', -F, /work/access.log]
          envFrom: [{ configMapRef: { name: report-roles } }]
          volumeMounts:
            - { name: epitaph, mountPath: /opt/epitaph, readOnly: true }
            - { name: graveyard, mountPath: /graveyard }
            - { name: work, mountPath: /work, readOnly: true }
          securityContext: *restricted
