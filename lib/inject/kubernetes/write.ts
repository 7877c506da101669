// Turns the plan for a pod into edits.
import { isDeepStrictEqual } from 'node:util';
import { awaitsEnd } from '../../config/dependencies.js';
import { OPTIONS } from '../../config/options.js';
import type { Duration } from '../../config/values.js';
import type { Edit } from '../../documents/edits.js';
import type { PlannedWrapper } from '../../plan/plan.js';
import { ourAnnotations, PREFIX } from './annotations.js';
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
import type { Warn } from './field.js';
import { warnOfHazards } from './hazards.js';
import type { ImageFacts } from './images.js';
import type { Member } from './member.js';
import { findOwnContainers, imageOf, type Model, ownContainers } from './own-containers.js';
import { refuseOtherPlatforms } from './platform.js';
import type { Request } from './request.js';
import { growMemory } from './resources.js';
import type { Pod } from './roles.js';
import { arrangeContainers, type Gate, movePorts, makeNative } from './sidecars.js';
import { gateOf, shellOf, startupProbeOf, type Wait } from './waits.js';
import type { Workload } from './workloads.js';
import { wrapContainer } from './wrap.js';

export interface Plan {
  workload: Workload;
  request: Request;
  pod: Pod;
  earlier: EarlierPass | undefined;
  /** With those of an earlier pass. */
  wrappers: PlannedWrapper<Member>[];
  images: ReadonlyMap<string, ImageFacts>;
  /** For each wrapped container, those that it waits for, directly or through others. */
  awaited: ReadonlyMap<string, ReadonlySet<string>>;
  waits: Wait[];
}

/** `upgrades`: the init containers of an earlier pass get the image and the waits that are asked for now. */
export function writePlan(plan: Plan, upgrades: boolean, warn: Warn): Edit[] {
  const { workload, request, pod, earlier, images, awaited, waits } = plan;
  const added = plan.wrappers.filter(({ unit }) => !earlier?.flags.has(unit.name));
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
  const oldGates = findOwnContainers('gate', workload);
  const gated = waits.filter(({ dependencies }) => dependencies.length > 0);
  const isUpToDate = isDeepStrictEqual(
    new Set(gated.map((wait) => gateOf(wait, timeout).args)),
    new Set(oldGates.map((gate) => gate.get('args').texts())),
  );
  const keepsGates = oldGates.length > 0 && moved.length === 0 && (isUpToDate || !upgrades);
  const gates = keepsGates ? [] : makeGates(plan, gated, timeout, volumes, model);
  if (gates.length > 0 || shellLess.length > 0) refuseOtherPlatforms(workload);
  if (added.length > 0) warnOfHazards(workload, added, warn);
  // A native sidecar needs the executable before it starts.
  const oldInstaller =
    moved.length > 0 || runners.some(({ isManaged }) => isManaged)
      ? findOwnContainers('installer', workload)[0]
      : undefined;

  return [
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
    ...(upgrades ? upgradeImage(workload, request) : []),
    ...noteSkipped(workload, request),
    ...arrangeContainers(workload, {
      sidecars: pod.sidecars,
      areFirst: request['sidecars-first'][0] === 'true',
      installer: installer ? ownContainers('installer', [installer], workload, request, model)[0] : oldInstaller,
      gates,
      oldGates: keepsGates ? [] : oldGates,
      awaited,
      probing: pod.units
        .filter(({ given }) => given.settings['birth-deps'].some(({ kind }) => kind !== 'peer'))
        .map(({ name }) => name),
    }),
  ];
}

/** Memory is quicker. But after a node's reboot the kubelet does not repeat what has succeeded, and others still wait for that. */
function mediumOf({ pod, wrappers }: Plan): 'memory' | 'disk' {
  const needsOldEnd = ({ policy, settings }: PlannedWrapper): boolean =>
    policy.birth.some((wait) => wait.kind === 'peer' && awaitsEnd(wait)) ||
    (policy.role === 'unlisted' && settings.keystones.length > 1);
  return pod.restartPolicy === 'OnFailure' && wrappers.some(needsOldEnd) ? 'disk' : 'memory';
}

function makeGates(
  { workload, request, awaited }: Plan,
  waits: readonly Wait[],
  timeout: Duration | undefined,
  { graveyard }: Volumes,
  model: Model,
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

/** The webhook plans an annotated pod again, and does not know the flags of `inject`. */
function noteSkipped({ template, containers }: Workload, request: Request): Edit[] {
  const skipped = request.skip.filter((name) => containers.some((container) => container.name === name));
  if (skipped.length === 0 || request.annotationOf('skip') || ourAnnotations(template).length === 0) return [];
  return [{ op: 'set', path: template.get('metadata', 'annotations', `${PREFIX}skip`).path, value: skipped.join(',') }];
}
