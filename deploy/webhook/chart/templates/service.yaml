apiVersion: v1
kind: Service
metadata:
  {{- include "epitaph.metadata" (list . "") | nindent 2 }}
spec:
  selector:
    {{- include "epitaph.selector" . | nindent 4 }}
  ports:
    - { name: https, port: 443, targetPort: https }
