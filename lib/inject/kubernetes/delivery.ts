// How the executable and the graveyard reach a pod's containers.
import { posix } from 'node:path';
import { OPTIONS } from '../../config/options.js';
import type { Mapping } from '../../documents/data.js';
import type { Edit } from '../../documents/edits.js';
import type { Field } from '../../documents/field.js';
import { restartsAll } from './facts.js';
import { findOwnContainers, freeName, imageOf, type InitTask } from './own-containers.js';
import type { PodRequest } from './request.js';
import { growStorage } from './resources.js';
import { type Container, nameOf, type Workload } from './workloads.js';

/** A path that no image is likely to use, and that lies under no other mount. */
const EXECUTABLE_DIRECTORY = '/.epitaph';
export const MOUNTED_EXECUTABLE = `${EXECUTABLE_DIRECTORY}/epitaph`;
/** A sidecar with no shell mounts the graveyard's volume here. Its startup probe notes there when the wait began. */
export const WAIT_DIRECTORY = '/.epitaph-wait';
const GRAVEYARD = OPTIONS.graveyard.default;
const SAFE_TO_EVICT = 'cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes';

/** The names of our volumes. The executable has no volume if the containers' images hold it. */
export interface Volumes {
  executable?: string | undefined;
  graveyard?: string | undefined;
}

type Delivery = 'copy' | 'image-volume' | 'own-image';

export function deliveryOf(request: PodRequest): Delivery {
  const [delivery] = request.delivery;
  if (request.executable.length === 0) return delivery === 'image-volume' ? delivery : 'copy';
  if (delivery)
    request.whereIs('delivery').refuse('with an executable in the images, nothing is delivered: choose one');
  return 'own-image';
}

export function executableOf(request: PodRequest): string {
  return request.executable[0] ?? MOUNTED_EXECUTABLE;
}

/** Finds the volume in which an earlier pass delivered the executable, and the field that names our image. */
export function findDelivery(workload: Workload): { delivery: Delivery; volume: string; image: Field } | undefined {
  const { spec, wrappable } = workload;
  const [installer] = findOwnContainers(workload, 'installer');
  const mounts = [installer, ...wrappable.map(({ value }) => value)].flatMap(
    (container) => container?.get('volumeMounts').items() ?? [],
  );
  const mount = mounts.find((one) => one.get('mountPath').text() === EXECUTABLE_DIRECTORY);
  const volume =
    mount &&
    spec
      .get('volumes')
      .items()
      .find((one) => nameOf(one) === nameOf(mount));
  const reference = volume?.get('image', 'reference');
  if (!volume || !reference) return undefined;
  if (!reference.isEmpty) return { delivery: 'image-volume', volume: nameOf(volume), image: reference };
  return installer && { delivery: 'copy', volume: nameOf(volume), image: installer.get('image') };
}

export function findWaitVolume({ nativeSidecars }: Workload): string | undefined {
  const mounts = nativeSidecars.flatMap(({ value }) => value.get('volumeMounts').items());
  return mounts.filter((mount) => mount.get('mountPath').text() === WAIT_DIRECTORY).map(nameOf)[0];
}

/**
 * Adds the volumes that are not yet `present`, and says what the installer has to do. `medium` is where the graveyard
 * is kept, and `purpose` completes the message "the epitaph image is needed".
 */
export function planDelivery(
  workload: Workload,
  request: PodRequest,
  present: Volumes,
  { medium, purpose }: { medium: 'memory' | 'disk'; purpose: string },
): { volumes: Volumes; edits: Edit[]; installer: InitTask | undefined } {
  const { spec } = workload;
  const delivery = deliveryOf(request);
  const taken = spec.get('volumes').items().map(nameOf);
  const executable = delivery !== 'own-image' && !present.executable ? freeName('epitaph', taken) : undefined;
  const graveyard = present.graveyard ? undefined : freeName('graveyard', taken);
  const added: Mapping[] = [];
  const installer: InitTask = { args: ['install'], volumeMounts: [] };
  const edits: Edit[] = [];

  if (executable && delivery === 'copy') {
    imageOf(request, purpose);
    // This volume is on disk, since in memory the executable would count against a container's limit.
    added.push({ name: executable, emptyDir: {} });
    installer.args.push(EXECUTABLE_DIRECTORY);
    installer.volumeMounts.push({ name: executable, mountPath: EXECUTABLE_DIRECTORY });
    edits.push(...growStorage(workload));
  } else if (executable) {
    const [pullPolicy] = request['image-pull-policy'];
    added.push({
      name: executable,
      image: { reference: imageOf(request, purpose), ...(pullPolicy && { pullPolicy }) },
    });
  }
  // A volume in memory has the sticky bit, so the installer could not remove other users' files from it.
  if (graveyard)
    added.push({
      name: graveyard,
      emptyDir: medium === 'memory' && !restartsAll(workload) ? { medium: 'Memory' } : {},
    });
  // RestartAllContainers keeps the volumes and runs the init containers again, so the installer removes the old
  // tombstones.
  if (graveyard && restartsAll(workload)) {
    installer.args.push(`--empty=${GRAVEYARD}`);
    installer.volumeMounts.push({ name: graveyard, mountPath: GRAVEYARD });
  }
  const emptyDirs = added.flatMap(({ name, emptyDir }) => (emptyDir && typeof name === 'string' ? [name] : []));
  if (emptyDirs.length > 0) edits.push(...markEvictable(workload, emptyDirs));
  if (added.length > 0) edits.push({ op: 'insert', path: spec.get('volumes').path, at: 'end', items: added });
  return {
    volumes: { executable: present.executable ?? executable, graveyard: present.graveyard ?? graveyard },
    edits,
    installer: installer.volumeMounts.length > 0 ? installer : undefined,
  };
}

export function mountVolumes({ name, value }: Container, volumes: Volumes, graveyard: string): Edit[] {
  const wanted: Mapping[] = [
    // The mount is read-only, or one container could replace the executable that the others run.
    ...(volumes.executable ? [{ name: volumes.executable, mountPath: EXECUTABLE_DIRECTORY, readOnly: true }] : []),
    ...(volumes.graveyard ? [{ name: volumes.graveyard, mountPath: graveyard }] : []),
  ];
  const mounts = value.get('volumeMounts').items();
  // Another injector may have copied our mounts into a container that it added.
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

/** The cluster autoscaler does not evict a pod that has an emptyDir, unless this annotation lists the volume. */
function markEvictable({ template }: Workload, volumes: readonly string[]): Edit[] {
  const annotation = template.get('metadata', 'annotations', SAFE_TO_EVICT);
  const value = [annotation.optionalText(), ...volumes].filter(Boolean).join(',');
  return [{ op: 'set', path: annotation.path, value }];
}
