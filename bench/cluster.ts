// What the sections that run on a cluster share.
import { Namespace } from '../test/e2e/fixtures/cluster.js';
import { loadImages, tagOf } from '../test/e2e/fixtures/images.js';

export const busybox = { image: tagOf('busybox'), imagePullPolicy: 'IfNotPresent' };
export const volumeMounts = ['epitaph', 'graveyard'].map((name) => ({ name, mountPath: `/${name}` }));
export const volumes = volumeMounts.map(({ name }) => ({ name, emptyDir: {} }));

/** Copies the executable to /epitaph/epitaph. */
export const installer = {
  ...busybox,
  name: 'install',
  image: tagOf('epitaph'),
  args: ['install', '/target/'],
  volumeMounts: [{ name: 'epitaph', mountPath: '/target' }],
};

export async function inNamespace<Result>(use: (namespace: Namespace) => Promise<Result>): Promise<Result> {
  await loadImages('epitaph', 'kubexit', 'busybox');
  const undos: (() => unknown)[] = [];
  try {
    return await use(await Namespace.create({ teardown: (undo) => undos.push(undo) }, 'baseline'));
  } finally {
    for (const undo of undos) await undo();
  }
}
