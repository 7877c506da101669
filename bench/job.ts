import { busybox, inNamespace, installer, volumeMounts, volumes } from './cluster.js';
import { type Contender, type Figure, interleave, ratio } from './samples.js';
import { atMost, type Results, type Settings } from './section.js';

// 2.4 s of work: a server that takes 0.4 s to open its port, and a client that needs it and takes 2 s.
const SERVER = ['sh', '-c', 'trap exit TERM; sleep 0.4; httpd -f -p 8080 -h /etc & wait'];
const CLIENT = ['sh', '-ec', 'wget -qO- http://127.0.0.1:8080/passwd; sleep 2'];

const wrap = ['/epitaph/epitaph', '--keystones=client', '--sidecars=server'];

const PODS = {
  'epitaph, side-loaded': {
    volumes,
    initContainers: [installer],
    containers: [
      {
        ...busybox,
        name: 'server',
        volumeMounts,
        command: [...wrap, '--name=server', '--ready=tcp://127.0.0.1:8080', ...SERVER],
      },
      { ...busybox, name: 'client', volumeMounts, command: [...wrap, '--name=client', ...CLIENT] },
    ],
  },
  'native sidecar': {
    initContainers: [
      {
        ...busybox,
        name: 'server',
        restartPolicy: 'Always',
        command: SERVER,
        startupProbe: { tcpSocket: { port: 8080 }, periodSeconds: 1, failureThreshold: 30 },
      },
    ],
    containers: [{ ...busybox, name: 'client', command: CLIENT }],
  },
  'no sidecar, the same work': { containers: [{ ...busybox, name: 'client', command: ['sleep', '2.4'] }] },
};

export function job({ scaled }: Settings): Promise<Results> {
  return inNamespace(async (namespace) => {
    let jobs = 0;
    const contenders = Object.entries(PODS).map(([subject, pod]): Contender => ({
      subject,
      measure: async () => {
        const name = `job-${jobs++}`;
        const spec = { backoffLimit: 0, template: { spec: { restartPolicy: 'Never', ...pod } } };
        await namespace.apply([{ apiVersion: 'batch/v1', kind: 'Job', metadata: { name }, spec }]);
        const start = performance.now();
        await namespace.kubectl('wait', '--for=condition=Complete', '--timeout=2m', `job/${name}`);
        const seconds = (performance.now() - start) / 1000;
        await namespace.kubectl('delete', 'job', name, '--cascade=foreground');
        return seconds;
      },
    }));
    const rows = await interleave(scaled(7), contenders);
    const title = 'A Job with 2.4 s of work, from created to Complete';
    const figure: Figure = { title, unit: 's', rows, baseline: 'native sidecar' };
    const measured = ratio(figure, 'epitaph, side-loaded', 'native sidecar');
    return { tables: [figure], targets: [atMost('A whole Job, against a native sidecar', measured, 1)] };
  });
}
