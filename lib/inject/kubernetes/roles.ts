// Who is what in a pod: the units for the planner, and the sidecars for the kubelet.
import { isEveryFailure } from '../../config/platform-restart.js';
import { keyword, splitList } from '../../config/values.js';
import type { Group } from '../../plan/unit.js';
import { endsBefore } from '../../plan/wrapping.js';
import { checkOwnOptions } from './checks.js';
import { isCollector } from './collectors.js';
import type { EarlierPass } from './earlier.js';
import type { Warn } from './field.js';
import { type Member, presetsOf, readMember } from './member.js';
import { type PlacedPreset, placePresets } from './presets.js';
import type { Request } from './request.js';
import { impliedRelease, podRestartPolicy, type RestartPolicy, retriedCodes } from './restarts.js';
import type { Container, Workload } from './workloads.js';

export interface Pod extends Group<Member> {
  /** Those with that role that the kubelet manages, in the order in which they start. */
  sidecars: Member[];
  presets: PlacedPreset[];
  /** The presets' containers that a wrapper waits for and tells to quit. */
  outsiders: string[];
  restartPolicy: RestartPolicy;
}

export function readPod(workload: Workload, request: Request, earlier: EarlierPass | undefined, warn: Warn): Pod {
  const { containers, presets, outsiders } = findMembers(workload, request, earlier);
  const placed = presets.filter(({ container }) => container);
  // The others may need its network, so a preset's container comes first unless it is listed.
  const unlisted = placed
    .flatMap(({ container }) => container?.name ?? [])
    .filter((name) => !request.sidecars.includes(name));
  const sidecars = [...new Set([...unlisted, ...request.sidecars])];
  const restartPolicy = podRestartPolicy(workload, presets.length > 0);
  const retried = containers.filter(
    (one) => !sidecars.includes(one.name) && isEveryFailure(retriedCodes(one, restartPolicy)),
  );

  const members = containers.map((container) => {
    const present = earlier?.flags.get(container.name);
    const isSidecar = sidecars.includes(container.name);
    // A wrapper that is there already has its part in the pod, so its container stays where it is.
    const isManaged = container.isInit || (isSidecar && !present);
    const keepsFirstEnd = isManaged || (present && !present['death-deps']?.join().includes(':succeeded'));
    const member = readMember(container, request, {
      isSidecar,
      isManaged,
      placedPresets: placed.map(({ text }) => text),
      retried: keepsFirstEnd ? [] : retried.map(({ name }) => name),
    });
    if (!present) checkOwnOptions(member, workload, warn);
    return member;
  });
  const units = members.map((unit): Member =>
    followsWork(unit, members, request) ? { ...unit, role: 'keystone' } : unit,
  );
  const [releaseOn] = request['release-on'].map(keyword('exit', 'success', 'never'));
  return {
    units,
    sidecars: sidecars.flatMap((name) => units.find((unit) => unit.name === name && unit.isManaged) ?? []),
    presets,
    outsiders,
    restartPolicy,
    releaseOn: releaseOn ?? impliedRelease(units, restartPolicy, warn),
  };
}

/** The containers that we may change, and the presets with those among them that they stand for. */
function findMembers(
  workload: Workload,
  request: Request,
  earlier: EarlierPass | undefined,
): { containers: Container[] } & Pick<Pod, 'presets' | 'outsiders'> {
  const isWrapped = ({ name }: Container): boolean => earlier?.flags.has(name) ?? false;
  const isNamed = ({ name }: Container): boolean =>
    [...request.keystones, ...request.sidecars].includes(name) ||
    request.containerOptions.some(({ container }) => container === name);
  const containers = [...workload.containers, ...workload.nativeSidecars].filter(
    (one) => !request.skip.includes(one.name) && (!isCollector(one) || isNamed(one) || isWrapped(one)),
  );
  const wanted = [
    ...(request.keystones.length > 0 ? request.preset : []),
    ...containers.flatMap((one) => presetsOf(one, request)),
  ];
  const movable = containers.filter((one) => !one.isInit && !isWrapped(one));
  const presets = placePresets([...new Set(wanted)], request, [...movable, ...workload.nativeSidecars]);
  // An ordinary container that an earlier wrapper tells to quit is left to that wrapper.
  const told = [...(earlier?.flags.values() ?? [])].flatMap(({ preset = [] }) => splitList(preset.join()));
  const left = presets.filter(({ text, container }) => told.includes(text) && !container?.isInit);
  return {
    containers: containers.filter((one) => !left.some(({ container }) => container === one)),
    outsiders: left.flatMap(({ container }) => container?.name ?? []),
    presets: presets.map((preset) => (left.includes(preset) ? { ...preset, container: undefined } : preset)),
  };
}

/** One that starts only when all the keystones have ended is work too. Their end would release it before it had run. */
function followsWork(unit: Member, members: readonly Member[], { keystones }: Request): boolean {
  if (unit.role !== 'unlisted' || unit.given.settings['birth-deps'].length === 0) return false;
  const ended = endsBefore(unit, members);
  return keystones.every((name) => ended.includes(name));
}
