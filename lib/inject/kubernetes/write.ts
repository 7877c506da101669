// Turns the plan for a pod into edits.
import { isDeepStrictEqual } from 'node:util';
import { awaitsEnd } from '../../config/dependencies.js';
import { OPTIONS } from '../../config/options.js';
import type { Edit } from '../../documents/edits.js';
import type { PlannedWrapper } from '../../plan/plan.js';
import type { Duration } from '../../values/basic.js';
import {
  executableOf,
  findDelivery,
  findWaitVolume,
  mountVolumes,
  planDelivery,
  type Volumes,
  WAIT_DIRECTORY,
} from './delivery.js';
import { type EarlierPass, upgradeImage } from './earlier.js';
import { warnOfHazards } from './hazards.js';
import { type ImageFacts, refuseOtherPlatforms } from './images.js';
import { findOwnContainers, imageOf, type ModelContainer, ownContainers } from './own-containers.js';
import type { PodRequest } from './request.js';
import { growMemory } from './resources.js';
import type { Pod } from './roles.js';
import { arrangeContainers, type Gate, makeNative, movePorts } from './sidecars.js';
import type { PodUnit } from './unit.js';
import { labelVersion } from './version-label.js';
import { gateOf, shellOf, type SidecarWait, startupProbeOf } from './waits.js';
import { ourAnnotations, PREFIX, type Warn, type Workload } from './workloads.js';
import { wrapContainer } from './wrap.js';

export interface PodPlan {
  workload: Workload;
  request: PodRequest;
  pod: Pod;
  earlier: EarlierPass | undefined;
  /** This includes the wrappers of an earlier pass. */
  wrappers: PlannedWrapper<PodUnit>[];
  images: ReadonlyMap<string, ImageFacts>;
  /** For each wrapped container, the containers that it waits for, directly or through others. */
  awaited: ReadonlyMap<string, ReadonlySet<string>>;
  waits: SidecarWait[];
}

/** With `upgrades`, the init containers of an earlier pass get the image and the waits that are asked for now. */
export function writePlan(plan: PodPlan, upgrades: boolean, warn: Warn): Edit[] {
  const { workload, request, pod, earlier, images, awaited, waits } = plan;
  const added = plan.wrappers.filter(({ unit }) => !earlier?.wrappers.has(unit.name));
  const moved = pod.sidecars.filter(({ isInit }) => !isInit);
  const first =
    pod.units.find(({ role }) => role === 'keystone') ?? pod.units.find(({ isManaged }) => !isManaged) ?? pod.units[0];
  if (!first) return [];
  const model = { ...first, pinned: images.get(first.name)?.pinned };
  const timeout = model.isSet('birth-timeout') ? model.given.settings['birth-timeout'] : undefined;
  const probes = waits
    .filter(({ command }) => command)
    .map((wait) => ({ wait, shell: shellOf(wait.sidecar, workload) }));
  const shellLess = probes.filter(({ shell }) => !shell).map(({ wait }) => wait.sidecar);
  // Our executable runs in these containers.
  const runners = [...added.map(({ unit }) => unit), ...shellLess];

  const present: Volumes = {
    executable: findDelivery(workload)?.volume,
    graveyard: earlier?.graveyard ?? findWaitVolume(workload),
  };
  const purpose = added[0]
    ? `to wrap ${added[0].unit.name}`
    : `to wait for the readinessProbe of ${shellLess[0]?.name}, unless it gets a startupProbe`;
  const { volumes, edits, installer } =
    runners.length > 0
      ? planDelivery(workload, request, present, { medium: mediumOf(plan), purpose })
      : { volumes: present, edits: [], installer: undefined };
  const oldGates = findOwnContainers(workload, 'gate');
  const gated = waits.filter(({ dependencies }) => dependencies.length > 0);
  const isUpToDate = isDeepStrictEqual(
    new Set(gated.map((wait) => gateOf(wait, timeout).args)),
    new Set(oldGates.map((gate) => gate.get('args').texts())),
  );
  const keepsGates = oldGates.length > 0 && moved.length === 0 && (isUpToDate || !upgrades);
  const gates = keepsGates ? [] : makeGates(plan, gated, timeout, volumes, model);
  if (gates.length > 0 || shellLess.length > 0) refuseOtherPlatforms(workload);
  if (added.length > 0) warnOfHazards(workload, added, warn);
  // A native sidecar needs the executable before it starts, so an earlier installer moves to the top.
  const oldInstaller =
    moved.length > 0 || runners.some(({ isManaged }) => isManaged)
      ? findOwnContainers(workload, 'installer')[0]
      : undefined;

  const upgrade = upgrades ? upgradeImage(workload, request) : [];
  // Such a pod goes on running the executable of an earlier pass, so its label has to stay too.
  const keepsVersion = upgrade.length === 0 && Boolean(earlier ?? present.executable ?? oldGates[0]);

  const changes = [
    ...added.flatMap((wrapper) =>
      wrapContainer(wrapper, { workload, request, volumes, image: images.get(wrapper.unit.name), warn }),
    ),
    ...shellLess.flatMap((sidecar) => mountVolumes(sidecar, volumes, WAIT_DIRECTORY)),
    ...probes.map(({ wait, shell }): Edit => ({
      op: 'set',
      path: wait.sidecar.value.get('startupProbe').path,
      value: startupProbeOf(wait, timeout, shell ? { shell } : { executable: executableOf(request) }),
    })),
    ...growMemory(runners, workload),
    ...moved.map((sidecar) => makeNative(sidecar, workload)),
    ...movePorts(moved, model, workload, pod.restartPolicy !== 'Always'),
    ...edits,
    ...upgrade,
    ...noteSkipped(workload, request),
    ...arrangeContainers(workload, {
      sidecars: pod.sidecars,
      areFirst: request.areSidecarsFirst,
      installer: installer ? ownContainers('installer', [installer], workload, request, model)[0] : oldInstaller,
      gates,
      oldGates: keepsGates ? [] : oldGates,
      awaited,
      probing: pod.units
        .filter(({ given }) => given.settings['birth-deps'].some(({ kind }) => kind !== 'peer'))
        .map(({ name }) => name),
    }),
  ];
  return changes.length === 0 || keepsVersion ? changes : [...changes, ...labelVersion(workload)];
}

/**
 * A graveyard in memory is quicker, but a reboot of the node empties it. The kubelet does not run a container again
 * that has succeeded, so a wrapper that still waits for that container's end needs the tombstone on disk.
 */
function mediumOf({ pod, wrappers }: PodPlan): 'memory' | 'disk' {
  const needsOldEnd = ({ policy, settings }: PlannedWrapper): boolean =>
    policy.birth.some((wait) => wait.kind === 'peer' && awaitsEnd(wait)) ||
    (policy.role === 'unlisted' && settings.keystones.length > 1);
  return pod.restartPolicy === 'OnFailure' && wrappers.some(needsOldEnd) ? 'disk' : 'memory';
}

function makeGates(
  { workload, request, awaited }: PodPlan,
  waits: readonly SidecarWait[],
  timeout: Duration | undefined,
  { graveyard }: Volumes,
  model: ModelContainer,
): Gate[] {
  const names = waits.map(({ sidecar }) => sidecar.name);
  if (names.length > 0 && request.executable.length === 0)
    imageOf(request, `to wait until ${names[0]} is ready, unless it gets a startupProbe`);
  const tasks = waits.map((wait) => {
    const readsTombstones = graveyard !== undefined && awaited.has(wait.sidecar.name);
    const volumeMounts = readsTombstones ? [{ name: graveyard, mountPath: OPTIONS.graveyard.default }] : [];
    return { ...gateOf(wait, timeout), volumeMounts };
  });
  return ownContainers('gate', tasks, workload, request, model).map((item, index) => ({
    item,
    sidecar: names[index] ?? '',
  }));
}

/** Writes `--skip` into an annotation, since the webhook plans an annotated pod again and does not know our flags. */
function noteSkipped({ template, containers }: Workload, request: PodRequest): Edit[] {
  const skipped = request.skip.filter((name) => containers.some((container) => container.name === name));
  if (skipped.length === 0 || request.annotationOf('skip') || ourAnnotations(template).length === 0) return [];
  return [{ op: 'set', path: template.get('metadata', 'annotations', `${PREFIX}skip`).path, value: skipped.join(',') }];
}
