# nginx is reloaded when its ConfigMap changes, with no sidecar and no restart of the pod. Try it:
#
#   kubectl apply -f nginx.yaml
#   kubectl edit configmap web
#   kubectl logs --follow deployment/web
#
# The kubelet takes a minute or so to update the files, or does it at once if you change an annotation of the pod.
# If the new file has a mistake, nginx logs it and goes on with the old one.
apiVersion: v1
kind: ConfigMap
metadata:
  name: web
data:
  nginx.conf: |
    pid /tmp/nginx.pid;
    events {}
    http {
      access_log off;
      client_body_temp_path /tmp/body;
      proxy_temp_path /tmp/proxy;
      fastcgi_temp_path /tmp/fastcgi;
      uwsgi_temp_path /tmp/uwsgi;
      scgi_temp_path /tmp/scgi;
      server {
        listen 8080;
        return 200 "version 1\n";
      }
    }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  selector:
    matchLabels: { app: web }
  template:
    metadata:
      labels: { app: web }
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        seccompProfile: { type: RuntimeDefault }
      volumes:
        - { name: epitaph, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
        - { name: config, configMap: { name: web } }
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
        - name: nginx
          image: localhost/example/nginx:1
          command:
            - /opt/epitaph/epitaph
            - --on-change=/etc/web=signal:HUP
            # The HUP waits for this, since it would kill an nginx that is still starting.
            - --ready=http://localhost:8080/
            - --
          args: [nginx, -e, stderr, -c, /etc/web/nginx.conf, -g, 'daemon off; error_log stderr;']
          readinessProbe:
            httpGet: { port: 8080 }
          volumeMounts:
            - { name: epitaph, mountPath: /opt/epitaph, readOnly: true }
            - { name: tmp, mountPath: /tmp }
            # The whole directory: a file that is mounted with subPath is never updated.
            - { name: config, mountPath: /etc/web }
          securityContext: *restricted
