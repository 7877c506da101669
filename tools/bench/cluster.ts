// What the sections that run on a cluster share.
import { inject, Namespace } from '../../test/support/e2e/cluster.js';
import { loadImages, tagOf } from '../../test/support/e2e/images.js';

export const busybox = { image: tagOf('busybox'), imagePullPolicy: 'IfNotPresent' };
export const NATIVE = 'native sidecar';
export const ROLES_ALONE = 'roles alone';
export const ROLES = { 'epitaph/keystones': 'app', 'epitaph/sidecars': 'proxy' };
/** This wraps `app` alone. */
export const HOOK = { 'epitaph/post-stop.app': 'exec:true' };
/** This wraps `app` and `proxy`. */
export const VITAL = { 'epitaph/vital-deps.app': 'proxy' };

export interface Template {
  metadata?: object;
  spec: object;
}

export function withNativeSidecar(app: object, proxy: object, spec: object): Template {
  return { spec: { ...spec, initContainers: [{ ...proxy, restartPolicy: 'Always' }], containers: [app] } };
}

/** The pod as `epitaph inject` prints it. */
export async function injected(annotations: object, spec: object, ...flags: string[]): Promise<Template> {
  const pod = { apiVersion: 'v1', kind: 'Pod', metadata: { annotations }, spec };
  const printed = JSON.parse(await inject(JSON.stringify(pod), ...flags)) as Template;
  return { metadata: printed.metadata, spec: printed.spec };
}

export async function inNamespace<Result>(use: (namespace: Namespace) => Promise<Result>): Promise<Result> {
  await loadImages('epitaph', 'busybox');
  const undos: (() => unknown)[] = [];
  try {
    return await use(await Namespace.create({ teardown: (undo) => undos.push(undo) }, 'baseline'));
  } finally {
    for (const undo of undos) await undo();
  }
}
