const TOKEN = { name: 'kube-api-access-x7k2p', mountPath: '/var/run/secrets/kubernetes.io/serviceaccount' };

/** A Job's pod with two sidecars and three wrappers, as the API server has filled it in. No two Jobs have the same options. */
export function samplePod(job: number): object {
  const container = (name: string, more: object): object => ({
    name,
    image: `registry.example/${name}:1.4.2`,
    command: [`/bin/${name}`, '--config', `/etc/${name}.yaml`],
    env: Array.from({ length: 20 }, (_, n) => ({ name: `SETTING_${n}`, value: `the value of setting ${n}` })),
    resources: { limits: { memory: '256Mi' }, requests: { cpu: '100m', memory: '256Mi' } },
    volumeMounts: [{ ...TOKEN, readOnly: true }],
    terminationMessagePath: '/dev/termination-log',
    terminationMessagePolicy: 'File',
    imagePullPolicy: 'IfNotPresent',
    ...more,
  });
  const timing = { timeoutSeconds: 1, periodSeconds: 10, successThreshold: 1, failureThreshold: 3 };
  const probe = { httpGet: { path: '/healthz', port: 8080, scheme: 'HTTP' }, ...timing };
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: {
      generateName: `report-${job}-`,
      labels: { 'job-name': `report-${job}` },
      annotations: {
        'epitaph/keystones': 'job',
        'epitaph/sidecars': 'logs,proxy',
        'epitaph/vital-deps.job': 'logs,proxy',
        'epitaph/birth-timeout': `${60 + job}s`,
      },
    },
    spec: {
      containers: [
        container('job', { livenessProbe: probe }),
        container('proxy', { ports: [{ containerPort: 8080, protocol: 'TCP' }], readinessProbe: probe }),
        container('logs', { lifecycle: { preStop: { sleep: { seconds: 2 } } } }),
      ],
      volumes: [{ name: TOKEN.name, projected: { sources: [{ serviceAccountToken: { path: 'token' } }] } }],
      restartPolicy: 'Never',
      terminationGracePeriodSeconds: 30,
      serviceAccountName: 'default',
      securityContext: {},
    },
  };
}
