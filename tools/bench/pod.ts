// What a pod costs its node, by the kubelet's own figures.
import { setTimeout as pause } from 'node:timers/promises';
import type { Namespace } from '../../test/support/e2e/cluster.js';
import { eventually } from '../../test/support/e2e/engines.js';
import { loadImageWithExecutable } from '../../test/support/e2e/images.js';
import {
  busybox,
  HOOK,
  injected,
  inNamespace,
  NATIVE,
  ROLES,
  ROLES_ALONE,
  type Template,
  VITAL,
  withNativeSidecar,
} from './cluster.js';
import { median, MIB, rounded } from './samples.js';
import { atMost, type Results, type Settings } from './section.js';

/** The kubelet samples a pod's memory every 10 to 20 s. */
const SETTLE_MS = 30_000;
const SPEC = { terminationGracePeriodSeconds: 1 };
const COLUMNS = {
  disk: 'Disk (MiB)',
  cache: 'Page cache and kernel memory (MiB)',
  workingSet: 'Working set (MiB)',
};

type Cost = Record<keyof typeof COLUMNS, number>;

interface PodStats {
  podRef: { name: string; namespace: string };
  memory?: { usageBytes: number; workingSetBytes: number; rssBytes: number };
}

async function makePods(): Promise<Record<string, Template>> {
  const sleeper = (name: string, image = busybox.image): object => ({
    ...busybox,
    name,
    image,
    command: ['sleep', '3600'],
  });
  const specOf = (image?: string): object => ({
    ...SPEC,
    containers: [sleeper('app', image), sleeper('proxy', image)],
  });
  const holding = specOf(await loadImageWithExecutable());
  const inImage = '--executable=/bin/epitaph';
  return {
    [NATIVE]: withNativeSidecar(sleeper('app'), sleeper('proxy'), SPEC),
    [ROLES_ALONE]: await injected(ROLES, specOf()),
    'one wrapper, side-loaded': await injected({ ...ROLES, ...HOOK }, specOf()),
    'two wrappers, side-loaded': await injected({ ...ROLES, ...VITAL }, specOf()),
    'one wrapper, in the image': await injected({ ...ROLES, ...HOOK }, holding, inImage),
    'two wrappers, in the image': await injected({ ...ROLES, ...VITAL }, holding, inImage),
  };
}

export function pod({ scaled }: Settings): Promise<Results> {
  return inNamespace(async (namespace) => {
    const kinds = Object.entries(await makePods()).map(([subject, template], kind) => {
      const names = Array.from({ length: scaled(5) }, (_, copy) => `pod-${kind}-${copy}`);
      return { subject, template, names };
    });
    const manifests = kinds.flatMap(({ template: { metadata, spec }, names }) =>
      names.map((name) => ({ apiVersion: 'v1', kind: 'Pod', metadata: { ...metadata, name }, spec })),
    );
    await namespace.apply(manifests);
    await namespace.kubectl('wait', '--for=condition=Ready', '--timeout=2m', 'pods', '--all');
    await pause(SETTLE_MS);

    const costs = new Map<string, Cost[]>();
    for (const { subject, names } of kinds) {
      costs.set(subject, await Promise.all(names.map((name) => costOf(namespace, name))));
    }
    const medianOf = (subject: string, column: keyof Cost): number =>
      median((costs.get(subject) ?? []).map((cost) => cost[column]));
    const rows = kinds.map(({ subject }) => [
      subject,
      ...(Object.keys(COLUMNS) as (keyof Cost)[]).map((column) => rounded(medianOf(subject, column) / MIB)),
    ]);
    const title = 'The cost of each pod of two containers (medians)';
    const measured = medianOf(ROLES_ALONE, 'workingSet') / medianOf(NATIVE, 'workingSet');
    return {
      tables: [{ title, headings: ['', ...Object.values(COLUMNS)], rows }],
      targets: [atMost('Working set with roles alone, against a native sidecar', measured, 1.1)],
    };
  });
}

/** The memory comes first, since the pod is charged for `du`. */
async function costOf(namespace: Namespace, name: string): Promise<Cost> {
  const node = await namespace.kubectl('get', 'pod', name, '--output=jsonpath={.spec.nodeName}');
  const { usageBytes, rssBytes, workingSetBytes } = await eventually(`the kubelet's figures for ${name}`, async () => {
    const summary = await namespace.kubectl('get', '--raw', `/api/v1/nodes/${node}/proxy/stats/summary`);
    const { pods } = JSON.parse(summary) as { pods: PodStats[] };
    return pods.find(({ podRef }) => podRef.name === name && podRef.namespace === namespace.name)?.memory;
  });
  const script = 'if [ -d /.epitaph ]; then du -sk /.epitaph; else echo 0; fi';
  const kib = parseInt(await namespace.kubectl('exec', name, '--container=app', '--', 'sh', '-c', script));
  return { disk: kib * 1024, cache: usageBytes - rssBytes, workingSet: workingSetBytes };
}
