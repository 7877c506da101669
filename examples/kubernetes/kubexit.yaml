# A Job written for kubexit. The image of the init container is the only line that has changed.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kubexit
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubexit
rules:
  - apiGroups: ['']
    resources: [pods]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kubexit
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubexit }
subjects:
  - { kind: ServiceAccount, name: kubexit }
---
apiVersion: batch/v1
kind: Job
metadata:
  name: kubexit
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: kubexit
      volumes:
        - { name: kubexit, emptyDir: {} }
        - { name: graveyard, emptyDir: { medium: Memory } }
      initContainers:
        - name: kubexit
          image: localhost/epitaph:kubexit
          command: [cp, /bin/kubexit, /kubexit/kubexit]
          volumeMounts:
            - { name: kubexit, mountPath: /kubexit }
      containers:
        - name: client
          image: localhost/example/redis:1
          command: [/kubexit/kubexit, redis-cli, ping]
          env:
            - { name: KUBEXIT_NAME, value: client }
            - { name: KUBEXIT_GRAVEYARD, value: /graveyard }
            - { name: KUBEXIT_BIRTH_DEPS, value: server }
            - { name: KUBEXIT_BIRTH_TIMEOUT, value: 2m }
            - { name: KUBEXIT_POD_NAME, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
            - { name: KUBEXIT_NAMESPACE, valueFrom: { fieldRef: { fieldPath: metadata.namespace } } }
          volumeMounts:
            - { name: kubexit, mountPath: /kubexit }
            - { name: graveyard, mountPath: /graveyard }
        - name: server
          image: localhost/example/redis:1
          command: [/kubexit/kubexit, sh, -c, 'sleep 2 && exec redis-server --save ""']
          readinessProbe: { tcpSocket: { port: 6379 }, periodSeconds: 1 }
          env:
            - { name: KUBEXIT_NAME, value: server }
            - { name: KUBEXIT_GRAVEYARD, value: /graveyard }
            - { name: KUBEXIT_DEATH_DEPS, value: client }
          volumeMounts:
            - { name: kubexit, mountPath: /kubexit }
            - { name: graveyard, mountPath: /graveyard }
