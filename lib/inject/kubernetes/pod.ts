import { reachableFrom } from '../../config/cycles.js';
import { awaitsEnd, peerNames } from '../../config/dependencies.js';
import type { Edit } from '../../documents/edits.js';
import type { ImageLookup } from '../options.js';
import { checkGraph, checkNames, warnOfUnusedAnnotations } from './checks.js';
import { isCollector } from './collectors.js';
import { checkProgram, hasCommand, missingCommand, warnOfBareWords } from './command.js';
import { executableOf, mountVolumes, planDelivery, type Volumes } from './delivery.js';
import { type EarlierPass, findConflict, findEarlierPass } from './earlier.js';
import type { Field, Warn } from './field.js';
import { warnOfHazards } from './hazards.js';
import { lookUpImages } from './images.js';
import { readMember } from './member.js';
import { refuseOtherPlatforms } from './platform.js';
import { placePresets, warnOfClosedEndpoints } from './presets.js';
import type { Request } from './request.js';
import { warnOfMemoryLimits } from './resources.js';
import { impliedRelease, podRestartPolicy } from './restarts.js';
import { coverWait, orderContainers, warnOfEarlyHook } from './startup.js';
import { escapeReferences } from './variables.js';
import type { Container, Workload } from './workloads.js';
import { type PlannedWrapper, planWrapper, type PodFacts } from './wrap-options.js';

export interface PlanContext {
  images?: ImageLookup | undefined;
  warn: Warn;
  /** Told where a pod that is already injected differs from what is asked. If it returns, the earlier wrappers stay. */
  onConflict: (where: Field) => void;
}

/** All that has to change in one pod. Throws a `UsageError` at the first thing that would not work. */
export async function planPod(workload: Workload, request: Request, context: PlanContext): Promise<Edit[]> {
  const { warn } = context;
  refuseOtherPlatforms(workload);
  const keystone = checkNames(workload, request);
  const earlier = findEarlierPass(workload, request.skip);
  const pod = await gatherFacts(workload, request, earlier, context);
  const isNew = ({ name }: Container): boolean => !earlier?.flags.has(name);
  // A wrapper that is already there is planned only to be compared, and has had its warnings.
  const [forNew, forPresent] = [withEarlierTimeout(pod, earlier), { ...pod, warn: () => undefined }];
  const wrappers = pod.members.map((member) => planWrapper(member, isNew(member) ? forNew : forPresent));
  const added = wrappers.filter(({ member }) => isNew(member));
  checkGraph(wrappers);

  const conflict = earlier && findConflict(earlier, wrappers, workload, request);
  if (conflict) context.onConflict(conflict);
  const { volumes, edits } = earlier ? { ...earlier, edits: [] } : planDelivery(workload, keystone, request, warn);
  if (!earlier) {
    warnOfUnusedAnnotations(wrappers, workload, request, warn);
    for (const preset of pod.presets) warnOfClosedEndpoints(preset, warn);
  }
  if (added.length > 0) {
    warnOfMemoryLimits(
      added.map(({ member }) => member),
      workload,
      warn,
    );
    warnOfHazards(workload, added, warn);
  }
  return [
    ...added.flatMap((wrapper) => wrapContainer(wrapper, wrappers, volumes, pod)),
    ...edits,
    ...orderContainers(workload, awaitedContainers(wrappers)),
  ];
}

async function gatherFacts(
  workload: Workload,
  request: Request,
  earlier: EarlierPass | undefined,
  { images, warn }: PlanContext,
): Promise<PodFacts> {
  const presets = placePresets(request, workload.containers);
  // Wrapped as an unlisted container, a preset's would wait for the sidecars, while they wait for it.
  const isLeftToPreset = (name: string): boolean =>
    presets.some(
      ({ container, ready }) => container?.name === name && (ready !== undefined || !hasCommand(container)),
    ) &&
    !request.sidecars.includes(name) &&
    !earlier?.flags.has(name);
  const isNamed = (name: string): boolean =>
    [...request.keystones, ...request.sidecars].includes(name) ||
    request.containerOptions.some(({ container }) => container === name);
  const members = workload.containers
    .filter((container) => !isCollector(container) || isNamed(container.name) || earlier?.flags.has(container.name))
    .filter(({ name }) => !request.skip.includes(name) && !isLeftToPreset(name))
    .map((container) => readMember(container, request));
  const unwrapped = members.filter(({ name }) => !earlier?.flags.has(name));
  const restartPolicy = podRestartPolicy(workload, warn);
  return {
    workload,
    request,
    members,
    presets,
    restartPolicy,
    releaseOn: request['release-on'][0] ?? impliedRelease(members, restartPolicy, warn),
    images: images ? await lookUpImages(unwrapped, workload, request, images, warn) : new Map(),
    warn,
  };
}

/** The sidecars' startup probes have been lengthened since, so a late container waits as long as the keystone does. */
function withEarlierTimeout(pod: PodFacts, earlier: EarlierPass | undefined): PodFacts {
  const { request } = pod;
  const timeout = earlier?.flags.get(request.keystones[0] ?? '')?.['birth-timeout'];
  return timeout && request['birth-timeout'].length === 0
    ? { ...pod, request: { ...request, 'birth-timeout': timeout } }
    : pod;
}

function wrapContainer(
  wrapper: PlannedWrapper,
  wrappers: readonly PlannedWrapper[],
  volumes: Volumes,
  { workload: { advice }, request, images, warn }: PodFacts,
): Edit[] {
  const { member, args, settings, policy } = wrapper;
  const image = images.get(member.name);
  const missing = missingCommand(member, request, image?.config, advice);
  checkProgram(member, missing, advice, warn);
  warnOfBareWords(member, warn);
  if (mayWaitLong(wrapper, wrappers)) warnOfEarlyHook(member, warn);
  const words = [escapeReferences(executableOf(request)), ...args, '--', ...missing];
  return [
    { op: 'insert', path: member.value.get('command').path, at: 'start', items: words },
    ...mountVolumes(member, volumes, settings.graveyard),
    ...coverWait(member, policy),
    ...wrapper.edits,
    ...(image?.edits ?? []),
  ];
}

/** A wait for wrappers that have no probe is over as soon as their containers have started. */
function mayWaitLong({ policy }: PlannedWrapper, wrappers: readonly PlannedWrapper[]): boolean {
  const isReadyAtOnce = (name: string): boolean =>
    wrappers.some(({ member, policy }) => member.name === name && policy.ready.length === 0);
  return policy.birth.some((wait) => wait.kind !== 'peer' || awaitsEnd(wait) || !isReadyAtOnce(wait.name));
}

/** For each wrapped container, those that it waits for, directly or through others. */
function awaitedContainers(wrappers: readonly PlannedWrapper[]): Map<string, Set<string>> {
  const direct = new Map(
    wrappers.map(({ member, policy, presets }) => [
      member.name,
      [
        ...peerNames(policy.birth),
        ...policy.birth.flatMap((wait) => (wait.kind === 'k8s' ? [wait.container] : [])),
        ...presets.flatMap(({ container }) => container?.name ?? []),
      ],
    ]),
  );
  return new Map([...direct].map(([name, first]) => [name, reachableFrom(direct, first)]));
}
