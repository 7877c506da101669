apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "epitaph.metadata" (list . "") | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "epitaph.selector" . | nindent 6 }}
