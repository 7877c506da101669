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
  restartPolicy: RestartPolicy;
}

export function readPod(workload: Workload, request: Request, earlier: EarlierPass | undefined, warn: Warn): Pod {
  const { containers, nativeSidecars } = workload;
  const isWrapped = ({ name }: Container): boolean => earlier?.flags.has(name) ?? false;
  const isNamed = ({ name }: Container): boolean =>
    [...request.keystones, ...request.sidecars].includes(name) ||
    request.containerOptions.some(({ container }) => container === name);
  const named = [...containers, ...nativeSidecars].filter(
    (container) =>
      !request.skip.includes(container.name) && (!isCollector(container) || isNamed(container) || isWrapped(container)),
  );
  // A wrapper that is there already has its part in the pod, so its container stays where it is.
  const mayBeNative = (container: Container): boolean => container.isInit || !isWrapped(container);
  const wanted = [
    ...(request.keystones.length > 0 ? request.preset : []),
    ...named.flatMap((one) => presetsOf(one, request)),
  ];
  const found = placePresets([...new Set(wanted)], request, [
    ...named.filter(({ isInit }) => !isInit).filter(mayBeNative),
    ...nativeSidecars,
  ]);
  // So does one that such a wrapper tells to quit.
  const isToldToQuit = ({ text, container }: PlacedPreset): boolean =>
    !container?.isInit &&
    [...(earlier?.flags.values() ?? [])].some(({ preset = [] }) => splitList(preset.join()).includes(text));
  const included = named.filter(
    ({ name }) => !found.some((preset) => isToldToQuit(preset) && preset.container?.name === name),
  );
  const presets = found.map((preset) => (isToldToQuit(preset) ? { ...preset, container: undefined } : preset));
  const placed = presets.filter(({ container }) => container);
  // The others may need its network, so a preset's container comes first unless it is listed.
  const unlisted = placed
    .flatMap(({ container }) => container?.name ?? [])
    .filter((name) => !request.sidecars.includes(name));
  const names = [...new Set([...unlisted, ...request.sidecars])];

  const restartPolicy = podRestartPolicy(workload, warn);
  const retried = containers.filter(
    (one) => !names.includes(one.name) && isEveryFailure(retriedCodes(one, restartPolicy)),
  );
  const members = included.map((container) => {
    const { name, isInit } = container;
    const isSidecar = names.includes(name);
    const isManaged = isInit || (isSidecar && mayBeNative(container));
    const present = earlier?.flags.get(name);
    const keepsFirstEnd = isManaged || (present && !present['death-deps']?.join().includes(':succeeded'));
    return readMember(container, request, {
      isSidecar,
      isManaged,
      placedPresets: placed.map(({ text }) => text),
      retried: keepsFirstEnd ? [] : retried.map((one) => one.name),
    });
  });
  // One that starts only when all the keystones have ended is work too. Their end would release it before it had run.
  const isWork = (unit: Member): boolean =>
    unit.role === 'unlisted' &&
    unit.given.settings['birth-deps'].length > 0 &&
    request.keystones.every((name) => endsBefore(unit, members).includes(name));
  const units = members.map((unit): Member => (isWork(unit) ? { ...unit, role: 'keystone' } : unit));
  for (const unit of units.filter((one) => !isWrapped(one))) checkOwnOptions(unit, workload, warn);
  const [releaseOn] = request['release-on'].map(keyword('exit', 'success', 'never'));
  return {
    units,
    sidecars: names.flatMap((name) => units.find((unit) => unit.name === name && unit.isManaged) ?? []),
    presets,
    restartPolicy,
    releaseOn: releaseOn ?? impliedRelease(units, restartPolicy, warn),
  };
}
