// What a pod costs its node, by the kubelet's own figures.
import { setTimeout as pause } from 'node:timers/promises';
import type { Namespace } from '../test/e2e/fixtures/cluster.js';
import { eventually } from '../test/e2e/fixtures/engines.js';
import { tagOf } from '../test/e2e/fixtures/images.js';
import { busybox, inNamespace, installer, volumeMounts, volumes } from './cluster.js';
import { median, MIB, rounded } from './samples.js';
import type { Results, Settings } from './section.js';

/** The kubelet samples a pod's memory every 10 to 20 s. */
const SETTLE_MS = 30_000;
const NAMES = ['app', 'proxy'];
const CHILD = ['sleep', '3600'];

/** The image for those who move from kubexit has both busybox and the executable, and takes options by variable. */
const containers = (image: string, wrapper: string[]): object[] =>
  NAMES.map((name) => ({
    ...busybox,
    name,
    image,
    volumeMounts,
    command: [...wrapper, ...CHILD],
    env: Object.entries({ NAME: name, KEYSTONES: 'app', SIDECARS: 'proxy' }).map(([option, value]) => ({
      name: `EPITAPH_${option}`,
      value,
    })),
  }));

const PODS = {
  'no wrappers': { containers: containers(busybox.image, []) },
  'the executable is in the image': { containers: containers(tagOf('kubexit'), ['/bin/kubexit']) },
  'side-loaded': { containers: containers(busybox.image, ['/epitaph/epitaph']), initContainers: [installer] },
};

interface PodStats {
  podRef: { name: string; namespace: string };
  memory?: { usageBytes: number; workingSetBytes: number; rssBytes: number };
}

export function pod({ scaled }: Settings): Promise<Results> {
  return inNamespace(async (namespace) => {
    const kinds = Object.entries(PODS).map(([subject, spec], kind) => {
      const names = Array.from({ length: scaled(3) }, (_, copy) => `pod-${kind}-${copy}`);
      return { subject, spec, names };
    });
    const manifests = kinds.flatMap(({ spec, names }) =>
      names.map((name) => ({
        apiVersion: 'v1',
        kind: 'Pod',
        metadata: { name },
        spec: { ...spec, volumes, terminationGracePeriodSeconds: 1 },
      })),
    );
    await namespace.apply(manifests);
    await namespace.kubectl('wait', '--for=condition=Ready', '--timeout=2m', 'pods', '--all');
    await pause(SETTLE_MS);

    const rows: string[][] = [];
    for (const { subject, names } of kinds) {
      const costs = await Promise.all(names.map((name) => costOf(namespace, name)));
      rows.push([
        subject,
        ...[0, 1, 2].map((column) => rounded(median(costs.map((cost) => cost[column] ?? NaN)) / MIB)),
      ]);
    }
    const headings = ['', 'Disk (MiB)', 'Page cache and kernel memory (MiB)', 'Working set (MiB)'];
    return { tables: [{ title: 'The cost of each pod of two containers (medians)', headings, rows }], targets: [] };
  });
}

async function costOf(namespace: Namespace, name: string): Promise<number[]> {
  const node = await namespace.kubectl('get', 'pod', name, '--output=jsonpath={.spec.nodeName}');
  const kib = parseInt(await namespace.kubectl('exec', name, '--container=app', '--', 'du', '-sk', '/epitaph'));
  const { usageBytes, rssBytes, workingSetBytes } = await eventually(`the kubelet's figures for ${name}`, async () => {
    const summary = await namespace.kubectl('get', '--raw', `/api/v1/nodes/${node}/proxy/stats/summary`);
    const { pods } = JSON.parse(summary) as { pods: PodStats[] };
    return pods.find(({ podRef }) => podRef.name === name && podRef.namespace === namespace.name)?.memory;
  });
  return [kib * 1024, usageBytes - rssBytes, workingSetBytes];
}
