# Three Redis servers under constant writes, which can be frozen together while their files are copied. Try it:
#
#   epitaph inject redis.yaml --image IMAGE | kubectl apply -f -
#   kubectl rollout status statefulset/db
#   epitaph notify freeze --undo thaw --selector app=db -- ./copy-files.sh backup
#
# Kill notify half way, and the writes go on at once.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: db
spec:
  replicas: 3
  podManagementPolicy: Parallel
  serviceName: db
  selector:
    matchLabels: { app: db }
  template:
    metadata:
      labels: { app: db }
      annotations:
        # Redis wants a length for the pause. An hour is longer than --undo-after, so only the thaw ends it.
        epitaph/notifier.redis: |
          freeze=exec:redis-cli -e client pause 3600000 write
          thaw=exec:redis-cli -e client unpause
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        seccompProfile: { type: RuntimeDefault }
      volumes:
        # A real database has volumeClaimTemplates here.
        - { name: data, emptyDir: {} }
      containers:
        - name: redis
          image: localhost/example/redis:1
          # A pause does not stop a rewrite of the log, which would change the files during the copy.
          command: [redis-server, --dir, /data, --appendonly, 'yes', --auto-aof-rewrite-percentage, '0', --save, '']
          readinessProbe:
            exec: { command: [redis-cli, -e, ping] }
            periodSeconds: 2
            timeoutSeconds: 5
          volumeMounts:
            - { name: data, mountPath: /data }
          securityContext: &restricted
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
        # This stands for your application.
        - name: writer
          image: localhost/example/redis:1
          command:
            - sh
            - -c
            - trap exit TERM; while :; do redis-cli -r -1 -i 0.01 incr orders >/dev/null & wait; sleep 1; done
          securityContext: *restricted
