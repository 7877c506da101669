// How the executable and the graveyard reach a pod's containers.
import { posix } from 'node:path';
import { Bare, FALSE, type Mapping, TRUE } from '../../documents/data.js';
import type { Edit } from '../../documents/edits.js';
import { PREFIX } from './annotations.js';
import { type Field, nameOf, type Warn } from './field.js';
import type { Request } from './request.js';
import { installerResources, warnOfStorageLimits } from './resources.js';
import type { Container, Workload } from './workloads.js';

/** A path that no image is likely to use, and that lies under no other mount. */
export const EXECUTABLE_DIRECTORY = '/.epitaph';
export const MOUNTED_EXECUTABLE = `${EXECUTABLE_DIRECTORY}/epitaph`;
const INSTALL_ARGS = ['install', EXECUTABLE_DIRECTORY];
const NOBODY = '65534';
const SAFE_TO_EVICT = 'cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes';

export interface Volumes {
  /** None where the images hold the executable. */
  executable: string | undefined;
  graveyard: string;
}

export type Delivery = 'copy' | 'image-volume' | 'own-image';

export function deliveryOf(request: Request): Delivery {
  const [delivery] = request.delivery;
  if (request.executable.length === 0) return delivery === 'image-volume' ? delivery : 'copy';
  if (delivery)
    request.whereIs('delivery').refuse('with an executable in the images, nothing is delivered: choose one');
  return 'own-image';
}

export function executableOf(request: Request): string {
  return request.executable[0] ?? MOUNTED_EXECUTABLE;
}

/** The volumes, and the init container that copies the executable if one is needed. */
export function planDelivery(
  workload: Workload,
  keystone: Container,
  request: Request,
  warn: Warn,
): { volumes: Volumes; edits: Edit[] } {
  const { spec } = workload;
  const delivery = deliveryOf(request);
  const taken = spec.get('volumes').items().map(nameOf);
  const [executable, graveyard] = [freeName('epitaph', taken), freeName('graveyard', taken)];
  // On disk: in memory, the executable would count against a container's limit.
  const emptyDirs = delivery === 'copy' ? [executable, graveyard] : [graveyard];
  const added: Mapping[] = emptyDirs.map((name) => ({ name, emptyDir: {} }));
  const edits = markEvictable(workload, emptyDirs);

  if (delivery === 'copy') {
    warnOfStorageLimits(workload, warn);
    const items = [installer(workload, keystone, request, executable)];
    edits.push({ op: 'insert', path: spec.get('initContainers').path, at: 'end', items });
  } else if (delivery === 'image-volume') {
    const [pullPolicy] = request['image-pull-policy'];
    added.unshift({ name: executable, image: { reference: imageOf(request), ...(pullPolicy && { pullPolicy }) } });
  }
  edits.push({ op: 'insert', path: spec.get('volumes').path, at: 'end', items: added });
  return { volumes: { executable: delivery === 'own-image' ? undefined : executable, graveyard }, edits };
}

export function mountVolumes({ name, value }: Container, volumes: Volumes, graveyard: string): Edit[] {
  const wanted: Mapping[] = [
    // Read-only, or one container could replace what the others run.
    ...(volumes.executable ? [{ name: volumes.executable, mountPath: EXECUTABLE_DIRECTORY, readOnly: TRUE }] : []),
    { name: volumes.graveyard, mountPath: graveyard },
  ];
  const mounts = value.get('volumeMounts').items();
  // An injector may have copied ours from the container next to it.
  const isSame = (mount: Field, ours: Mapping): boolean =>
    nameOf(mount) === ours.name && mount.get('mountPath').text() === ours.mountPath;
  const others = mounts.filter((mount) => !wanted.some((ours) => isSame(mount, ours)));
  const devices = value.get('volumeDevices').items();
  for (const at of [...others.map((one) => one.get('mountPath')), ...devices.map((one) => one.get('devicePath'))]) {
    const isWithin = (directory: string): boolean =>
      !posix.relative(directory, posix.resolve('/', at.text())).startsWith('..');
    if (volumes.executable && isWithin(EXECUTABLE_DIRECTORY)) {
      at.refuse(`the executable goes in ${EXECUTABLE_DIRECTORY}: mount this elsewhere`);
    }
    if (isWithin(graveyard)) {
      at.refuse(
        `the graveyard goes in ${graveyard}: remove this mount, or set EPITAPH_GRAVEYARD in the env of ${name} to a free path`,
      );
    }
  }
  const items = wanted.filter((ours) => !mounts.some((mount) => isSame(mount, ours)));
  return items.length > 0 ? [{ op: 'insert', path: value.get('volumeMounts').path, at: 'end', items }] : [];
}

/** How an earlier pass delivered the executable, and the field that names the image. */
export function findDelivery({ spec }: Workload, volumes: Volumes): { delivery: Delivery; image?: Field | undefined } {
  if (volumes.executable === undefined) return { delivery: 'own-image' };
  const all = spec.get('volumes').items();
  const image = all.find((volume) => nameOf(volume) === volumes.executable)?.get('image', 'reference');
  if (image && !image.isEmpty) return { delivery: 'image-volume', image };
  const early = spec.get('initContainers').items();
  const found = early.find((container) => container.get('args').texts().join() === INSTALL_ARGS.join());
  return { delivery: 'copy', image: found?.get('image') };
}

/** It meets the `restricted` Pod Security level by itself. */
function installer({ spec, containers }: Workload, keystone: Container, request: Request, volume: string): Mapping {
  const taken = [...containers.map(({ name }) => name), ...spec.get('initContainers').items().map(nameOf)];
  const [imagePullPolicy] = request['image-pull-policy'];
  const resources = installerResources(keystone);
  // Where a policy allows certain users only, the pod's own is one of them. With none, OpenShift picks one, and
  // elsewhere the image's applies. Only a pod that asks for root has to be overruled.
  const [own, pods] = [keystone.value, spec].map((owner) => owner.get('securityContext', 'runAsUser').number());
  const user = own || pods || (pods === 0 ? NOBODY : undefined);
  return {
    name: freeName('epitaph', taken),
    image: imageOf(request),
    ...(imagePullPolicy && { imagePullPolicy }),
    args: INSTALL_ARGS,
    volumeMounts: [{ name: volume, mountPath: EXECUTABLE_DIRECTORY }],
    ...(Object.keys(resources).length > 0 && { resources }),
    securityContext: {
      runAsNonRoot: TRUE,
      ...(user && { runAsUser: new Bare(String(user)) }),
      allowPrivilegeEscalation: FALSE,
      readOnlyRootFilesystem: TRUE,
      capabilities: { drop: ['ALL'] },
      seccompProfile: { type: 'RuntimeDefault' },
    },
  };
}

function imageOf(request: Request): string {
  const fix = `give --image, or annotate ${PREFIX}image`;
  return request.image[0] ?? request.whereIs('keystones').refuse(`the epitaph image is not known: ${fix}`);
}

/** The cluster autoscaler does not evict a pod that has an emptyDir, unless this lists it. */
function markEvictable({ template }: Workload, volumes: readonly string[]): Edit[] {
  const annotation = template.get('metadata', 'annotations', SAFE_TO_EVICT);
  const value = [annotation.optionalText(), ...volumes].filter(Boolean).join(',');
  return [{ op: 'set', path: annotation.path, value }];
}

function freeName(wanted: string, taken: readonly string[]): string {
  let name = wanted;
  for (let count = 2; taken.includes(name); count++) name = `${wanted}-${count}`;
  return name;
}
