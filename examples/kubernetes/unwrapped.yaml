# k8s:// dependencies are on containers that are not wrapped. They ask the API, so they need a Role, but no graveyard.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: unwrapped
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: unwrapped
rules:
  - apiGroups: ['']
    resources: [pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: unwrapped
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: unwrapped }
subjects:
  - { kind: ServiceAccount, name: unwrapped }
---
apiVersion: batch/v1
kind: Job
metadata:
  name: unwrapped
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: unwrapped
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        seccompProfile: { type: RuntimeDefault }
      volumes:
        - { name: epitaph, emptyDir: {} }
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
        # A slow native sidecar. With no startup probe, the kubelet starts the other containers without waiting for it.
        - name: cache
          image: localhost/example/redis:1
          restartPolicy: Always
          command: [sh, -c, 'sleep 5 && exec redis-server --save ""']
          readinessProbe: { tcpSocket: { port: 6379 }, periodSeconds: 1 }
          securityContext: *restricted
      containers:
        - name: seed
          image: localhost/example/redis:1
          command: [sh, -c, 'until redis-cli set greeting hello; do sleep 1; done']
          securityContext: *restricted
        - name: job
          image: localhost/example/redis:1
          command: [/opt/epitaph/epitaph, '--birth-deps=k8s://cache,k8s://seed:succeeded', --birth-timeout=2m, --]
          args: [redis-cli, get, greeting]
          volumeMounts:
            - { name: epitaph, mountPath: /opt/epitaph, readOnly: true }
          securityContext: *restricted
        - name: helper
          image: localhost/example/busybox:1
          command: [/opt/epitaph/epitaph, '--death-deps=k8s://job', --]
          args: [sleep, '3600']
          volumeMounts:
            - { name: epitaph, mountPath: /opt/epitaph, readOnly: true }
          securityContext: *restricted
