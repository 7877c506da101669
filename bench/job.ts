import { Namespace } from '../test/e2e/fixtures/cluster.js';
import { loadImages, tagOf } from '../test/e2e/fixtures/images.js';
import { type Contender, type Figure, interleave } from './samples.js';

// 2.4 s of work: a server that takes 0.4 s to open its port, and a client that needs it and takes 2 s.
const SERVER = ['sh', '-c', 'trap exit TERM; sleep 0.4; httpd -f -p 8080 -h /etc & wait'];
const CLIENT = ['sh', '-ec', 'wget -qO- http://127.0.0.1:8080/passwd; sleep 2'];

const busybox = { image: tagOf('busybox'), imagePullPolicy: 'IfNotPresent' };
const volumeMounts = ['epitaph', 'graveyard'].map((name) => ({ name, mountPath: `/${name}` }));
const wrap = ['/epitaph/epitaph', '--keystones=client', '--sidecars=server'];

const PODS = {
  'epitaph, side-loaded': {
    volumes: volumeMounts.map(({ name }) => ({ name, emptyDir: {} })),
    initContainers: [
      {
        ...busybox,
        name: 'install',
        image: tagOf('epitaph'),
        args: ['install', '/target/'],
        volumeMounts: [{ name: 'epitaph', mountPath: '/target' }],
      },
    ],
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

export async function wholeJob(rounds: number): Promise<Figure> {
  await loadImages('epitaph', 'busybox');
  const undos: (() => unknown)[] = [];
  try {
    const namespace = await Namespace.create({ teardown: (undo) => undos.push(undo) }, 'baseline');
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
    const rows = await interleave(rounds, contenders);
    return { title: 'A Job with 2.4 s of work, from created to Complete', unit: 's', rows, baseline: 'native sidecar' };
  } finally {
    for (const undo of undos) await undo();
  }
}
