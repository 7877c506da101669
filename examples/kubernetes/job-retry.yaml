# Under OnFailure the kubelet restarts a failed job in the same pod, so its sidecar has to stay until it succeeds.
apiVersion: v1
kind: ConfigMap
metadata:
  name: retry-roles
data:
  EPITAPH_KEYSTONES: job
  EPITAPH_SIDECARS: cache
  EPITAPH_RELEASE_ON: success
---
apiVersion: batch/v1
kind: Job
metadata:
  name: retry
spec:
  backoffLimit: 3
  template:
    spec:
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        seccompProfile: { type: RuntimeDefault }
      volumes:
        - { name: epitaph, emptyDir: {} }
        - { name: graveyard, emptyDir: {} }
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
        # It fails the first time, and can succeed only if the same Redis is still there.
        - name: job
          image: localhost/example/redis:1
          command: [/opt/epitaph/epitaph, --name=job, --]
          args: [sh, -ec, 'attempt=$(redis-cli incr attempts); echo "attempt $attempt"; test "$attempt" -gt 1']
          envFrom: [{ configMapRef: { name: retry-roles } }]
          volumeMounts:
            - { name: epitaph, mountPath: /opt/epitaph, readOnly: true }
            - { name: graveyard, mountPath: /graveyard }
          securityContext: *restricted
        - name: cache
          image: localhost/example/redis:1
          command: [/opt/epitaph/epitaph, --name=cache, '--ready=tcp://localhost:6379', --]
          args: [redis-server, --save, '']
          envFrom: [{ configMapRef: { name: retry-roles } }]
          volumeMounts:
            - { name: epitaph, mountPath: /opt/epitaph, readOnly: true }
            - { name: graveyard, mountPath: /graveyard }
          securityContext: *restricted
