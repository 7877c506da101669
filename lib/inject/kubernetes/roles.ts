// Who is what in a pod: the units for the planner, and the sidecars for the kubelet.
import { keyword } from '../../config/values.js';
import type { Group } from '../../plan/unit.js';
import { checkOwnOptions } from './checks.js';
import { isCollector } from './collectors.js';
import type { EarlierPass } from './earlier.js';
import type { Warn } from './field.js';
import { type Member, presetsOf, readMember } from './member.js';
import { type PlacedPreset, placePresets } from './presets.js';
import type { Request } from './request.js';
import { impliedRelease, podRestartPolicy, type RestartPolicy } from './restarts.js';
import type { Container, Workload } from './workloads.js';

export interface Pod extends Group<Member> {
  /** Those with that role that the kubelet manages, in the order in which they start. */
  sidecars: Member[];
  presets: PlacedPreset[];
  restartPolicy: RestartPolicy;
}

export function readPod(workload: Workload, request: Request, earlier: EarlierPass | undefined, warn: Warn): Pod {
  const { containers, nativeSidecars } = workload;
  const isWrapped = ({ name }: Container): boolean => earlier?.flags.has(name) ?? false;
  const isNamed = ({ name }: Container): boolean =>
    [...request.keystones, ...request.sidecars].includes(name) ||
    request.containerOptions.some(({ container }) => container === name);
  const included = [...containers, ...nativeSidecars].filter(
    (container) =>
      !request.skip.includes(container.name) && (!isCollector(container) || isNamed(container) || isWrapped(container)),
  );
  // A wrapper that is there already has its part in the pod, so its container stays where it is.
  const mayBeNative = (container: Container): boolean => container.isInit || !isWrapped(container);
  const wanted = [
    ...(request.keystones.length > 0 ? request.preset : []),
    ...included.flatMap((one) => presetsOf(one, request)),
  ];
  const presets = placePresets([...new Set(wanted)], request, [
    ...included.filter((one) => !one.isInit && mayBeNative(one)),
    ...nativeSidecars,
  ]);
  const placed = presets.filter(({ container }) => container);
  // The others may need its network, so a preset's container comes first unless it is listed.
  const unlisted = placed
    .flatMap(({ container }) => container?.name ?? [])
    .filter((name) => !request.sidecars.includes(name));
  const names = [...new Set([...unlisted, ...request.sidecars])];

  const units = included.map((container) => {
    const isSidecar = names.includes(container.name);
    const isManaged = container.isInit || (isSidecar && mayBeNative(container));
    return readMember(container, request, { isSidecar, isManaged, placedPresets: placed.map(({ text }) => text) });
  });
  for (const unit of units.filter((one) => !isWrapped(one))) checkOwnOptions(unit, warn);
  const restartPolicy = podRestartPolicy(workload, warn);
  const [releaseOn] = request['release-on'].map(keyword('exit', 'success', 'never'));
  return {
    units,
    sidecars: names.flatMap((name) => units.find((unit) => unit.name === name && unit.isManaged) ?? []),
    presets,
    restartPolicy,
    releaseOn: releaseOn ?? impliedRelease(units, restartPolicy, warn),
  };
}
