# The proxy never exits, so as it stands this Job never completes.
apiVersion: batch/v1
kind: Job
metadata:
  name: report
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: job
          image: localhost/example/busybox:1
          command: [wget, -qO-, 'http://localhost:8080/hostname']
        - name: proxy
          image: localhost/example/busybox:1
          command: [sh, -c, 'trap "exit 0" TERM; httpd -f -p 8080 -h /etc & wait']
          ports:
            - name: http
              containerPort: 8080
          readinessProbe:
            httpGet: { path: /hostname, port: http }
