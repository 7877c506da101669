# A rule file for Prometheus. The chart makes its PrometheusRule from this file.
groups:
  - name: epitaph-webhook
    rules:
      - alert: EpitaphWebhookDown
        expr: absent(epitaph_webhook_build_info)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No replica of the epitaph webhook can be scraped.
          description: Annotated pods are not created, or start unchanged under the policy Ignore. Look at the webhook's pods.

      # A denial is no failure: it tells a pod's author of a mistake.
      - alert: EpitaphWebhookAdmissionsFailing
        expr: >-
          sum by (namespace) (rate(epitaph_webhook_admissions_total{result=~"rejected|abandoned|error"}[10m]))
          / sum by (namespace) (rate(epitaph_webhook_admissions_total[10m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The epitaph webhook fails to answer {{ $value | humanizePercentage }} of admissions.
          description: The failure policy decides what happens to those pods. Look at the webhook's log.

      - alert: EpitaphWebhookCertificateExpiring
        expr: min by (namespace) (epitaph_webhook_certificate_expiry_timestamp_seconds) - time() < 21 * 24 * 3600
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The certificate of the epitaph webhook has less than 21 days left.
          description: The API server cannot call the webhook once it has expired. Renew it.
