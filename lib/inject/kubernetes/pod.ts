// Plans one pod with the cheapest means that give what it asks for: the kubelet's own, then an init container, then
// wrappers.
import { peerNames, reachableFrom } from '../../config/dependencies.js';
import type { Edit } from '../../documents/edits.js';
import type { Field } from '../../documents/field.js';
import { isReleased } from '../../plan/derive.js';
import { type PlannedWrapper, planWrappers } from '../../plan/plan.js';
import { chooseWrapped, endsBefore } from '../../plan/wrapping.js';
import type { ImageLookup } from '../settings.js';
import { checkNames, checkNativeWrapper, warnOfLateSidecar, warnOfUnusedAnnotations } from './checks.js';
import { type EarlierPass, findConflict, findEarlierPass } from './earlier.js';
import { readFacts } from './facts.js';
import { type ImageFacts, lookUpImages, refuseOtherPlatforms } from './images.js';
import { findOwnContainers } from './own-containers.js';
import type { PodRequest } from './request.js';
import { meshProbes, type Pod, readPod, warnOfClosedEndpoint } from './roles.js';
import type { PodUnit } from './unit.js';
import { hasLocalProbe, type SidecarWait, waitFor } from './waits.js';
import type { Warn, Workload } from './workloads.js';
import { type PodPlan, writePlan } from './write.js';

interface PlanContext {
  images?: ImageLookup | undefined;
  warn: Warn;
  /**
   * Called with the place where an injected pod differs from what is asked now. If it returns, the earlier wrappers
   * stay.
   */
  onConflict: (where: Field) => void;
  /** Whether the init containers of an earlier pass are brought up to date. */
  upgrades?: true;
}

/** Returns all the edits for one pod. Throws a `UsageError` at the first thing that would not work. */
export async function planPod(workload: Workload, request: PodRequest, context: PlanContext): Promise<Edit[]> {
  const { warn } = context;
  checkNames(workload, request);
  const earlier = findEarlierPass(workload, request.skip);
  const pod = readPod(workload, request, earlier, warn);
  const { wrappers, images } = await wrapPod(pod, workload, request, earlier, context);
  const conflict = earlier && findConflict(earlier, wrappers, workload, request);
  if (conflict) context.onConflict(conflict);

  const awaited = awaitedContainers(wrappers, pod.outsiders);
  const waits = planWaits({ workload, pod, earlier, wrappers, awaited }, warn);
  warnOfLateSidecar(workload, request, warn);
  if (!earlier) {
    warnOfUnusedAnnotations(
      wrappers.map(({ unit }) => unit),
      pod.sidecars.map(({ name }) => name),
      workload,
      request,
      warn,
    );
    for (const preset of pod.presets) warnOfClosedEndpoint(preset, warn);
  }
  return writePlan(
    { workload, request, pod, earlier, wrappers, images, awaited, waits },
    context.upgrades ?? false,
    warn,
  );
}

async function wrapPod(
  pod: Pod,
  workload: Workload,
  request: PodRequest,
  earlier: EarlierPass | undefined,
  context: PlanContext,
): Promise<Pick<PodPlan, 'wrappers' | 'images'>> {
  const probing = pod.sidecars.filter(hasLocalProbe).map(({ name }) => name);
  const names = chooseWrapped(pod, [...probing, ...(earlier?.wrappers.keys() ?? [])]);
  const units = pod.units.filter(({ name }) => names.has(name));
  const added = units.filter(({ name }) => !earlier?.wrappers.has(name));
  if (added.length > 0) refuseOtherPlatforms(workload);
  const images = context.images
    ? await lookUpImages(added, workload, request, context.images, context.warn)
    : new Map<string, ImageFacts>();
  const awaited = units.flatMap(({ given }) => peerNames(given.settings['birth-deps']));
  const facts = units.map((unit) => {
    const own = readFacts(unit, {
      workload,
      restartPolicy: pod.restartPolicy,
      image: images.get(unit.name)?.config,
      meshes: meshProbes(pod.presets),
      isAwaited: awaited.includes(unit.name) || pod.sidecars.includes(unit),
      isReleased: isReleased(unit, pod),
      // A wrapper from an earlier pass is planned only for comparison, and that pass gave its warnings.
      warn: added.includes(unit) ? context.warn : (): void => undefined,
    });
    return [unit.name, own] as const;
  });
  const wrappers = planWrappers(pod, new Map(facts), (unit, { option, message }) =>
    (unit.sourceOf(option) ?? unit.value).refuse(message),
  );
  return { wrappers, images };
}

function awaitedContainers(wrappers: readonly PlannedWrapper[], outsiders: readonly string[]): PodPlan['awaited'] {
  const direct = new Map(
    wrappers.map(({ unit, policy: { birth } }) => [
      unit.name,
      [
        ...peerNames(birth),
        ...birth.flatMap((wait) => (wait.kind === 'k8s' ? [wait.container] : [])),
        ...(unit.isManaged ? [] : outsiders),
      ],
    ]),
  );
  return new Map([...direct].map(([name, first]) => [name, reachableFrom(direct, first)]));
}

/**
 * A sidecar that waits for an ordinary container gets no wait, since the kubelet starts that container only afterwards.
 */
function planWaits(
  plan: Pick<PodPlan, 'workload' | 'pod' | 'earlier' | 'wrappers' | 'awaited'>,
  warn: Warn,
): SidecarWait[] {
  const { workload, pod, earlier, wrappers, awaited } = plan;
  const isJob = pod.restartPolicy !== 'Always';
  const ordinary = pod.units.filter(({ isManaged }) => !isManaged);
  const work = isJob ? ordinary.filter(({ role }) => role !== 'unlisted').map(({ name }) => name) : [];
  const moved = pod.sidecars.filter(({ isInit }) => !isInit);
  const order = [...workload.nativeSidecars, ...moved].map(({ name }) => name);
  const laterThan = ({ name }: PodUnit): string[] =>
    [...(awaited.get(name) ?? [])].filter((other) => !order.includes(other) || isListedAfter(other, name));
  const isListedAfter = (other: string, name: string): boolean => {
    const listed = pod.sidecars.map((sidecar) => sidecar.name);
    const among = listed.includes(other) && listed.includes(name) ? listed : order;
    return among.indexOf(other) > among.indexOf(name);
  };
  for (const wrapper of wrappers.filter(({ unit }) => unit.isManaged)) {
    checkNativeWrapper(
      wrapper,
      { later: laterThan(wrapper.unit)[0], ended: endsBefore(wrapper.unit, pod.units), work },
      workload,
    );
  }
  const before = {
    wrapped: [...(earlier?.wrappers.keys() ?? [])],
    asked: findOwnContainers(workload, 'gate').flatMap((gate) => gate.get('args').texts()),
  };
  return pod.sidecars
    .filter((sidecar) => laterThan(sidecar).every((other) => order.includes(other)))
    .flatMap(
      (sidecar) =>
        waitFor(sidecar, awaited.has(sidecar.name), { isJob, presets: pod.presets, earlier: before, warn }) ?? [],
    );
}
