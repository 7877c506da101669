# With these annotations, `epitaph inject deployment.yaml` needs no flag.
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
      annotations:
        epitaph/keystones: worker
        epitaph/sidecars: proxy
    spec:
      terminationGracePeriodSeconds: 60
      containers:
        - name: worker
          image: localhost/example/busybox:1
          command:
            - sh
            - -c
            # It still needs the proxy while it drains.
            - |
              trap 'sleep 1; wget -qO- http://localhost:8080/hostname && echo drained; exit' TERM
              echo working
              while sleep 1; do :; done
        - name: proxy
          image: localhost/example/busybox:1
          command: [sh, -c, 'trap "exit 0" TERM; httpd -f -p 8080 -h /etc & wait']
          startupProbe:
            tcpSocket: { port: 8080 }
            periodSeconds: 2
            failureThreshold: 60
