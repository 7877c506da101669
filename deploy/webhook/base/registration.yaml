apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  # Webhooks are called in the order of these names, and we want to see the containers that the others add.
  name: zz-epitaph
webhooks:
  - name: pods.epitaph.internal
    admissionReviewVersions: [v1]
    clientConfig:
      service: { namespace: epitaph-webhook, name: epitaph-webhook, path: /mutate }
    rules:
      - { apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE] }
    # Never our own namespace, where we could not be started again. Its label finds it under another name too.
    namespaceSelector:
      matchLabels: { epitaph/inject: enabled }
      matchExpressions:
        - { key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, epitaph-webhook] }
        - { key: app.kubernetes.io/name, operator: NotIn, values: [epitaph-webhook] }
    # A pod that did not ask is not sent to us, and so starts even while we are down.
    matchConditions:
      - name: is-annotated
        expression: has(object.metadata.annotations) && object.metadata.annotations.exists(key, key.startsWith('epitaph/'))
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    sideEffects: None
    timeoutSeconds: 10

  # This one changes and refuses nothing. It tells whoever applies a workload what its pods will be told.
  - name: workloads.epitaph.internal
    admissionReviewVersions: [v1]
    clientConfig:
      service: { namespace: epitaph-webhook, name: epitaph-webhook, path: /mutate }
    rules:
      - { apiGroups: [batch], apiVersions: [v1], resources: [jobs, cronjobs], operations: [CREATE, UPDATE] }
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments, statefulsets, daemonsets]
        operations: [CREATE, UPDATE]
    namespaceSelector:
      matchLabels: { epitaph/inject: enabled }
      matchExpressions:
        - { key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, epitaph-webhook] }
        - { key: app.kubernetes.io/name, operator: NotIn, values: [epitaph-webhook] }
    matchConditions:
      - name: is-annotated
        expression: >-
          [object, has(object.spec.jobTemplate) ? object.spec.jobTemplate.spec.template : object.spec.template].exists(it,
          has(it.metadata) && has(it.metadata.annotations) && it.metadata.annotations.exists(key, key.startsWith('epitaph/')))
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 5
