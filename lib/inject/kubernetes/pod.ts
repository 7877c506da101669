// Plans one pod with the cheapest means that give what it asks for: the kubelet's own, then an init container, then wrappers.
import { reachableFrom } from '../../config/cycles.js';
import { peerNames } from '../../config/dependencies.js';
import { OPTIONS } from '../../config/options.js';
import type { Mapping } from '../../documents/data.js';
import type { Edit } from '../../documents/edits.js';
import { isReleased } from '../../plan/derive.js';
import { type PlannedWrapper, planWrappers } from '../../plan/plan.js';
import { chooseWrapped } from '../../plan/wrapping.js';
import type { ImageLookup } from '../options.js';
import { ourAnnotations, PREFIX } from './annotations.js';
import { checkNames, checkNativeWrapper, warnOfUnusedAnnotations } from './checks.js';
import { executableOf, findDelivery, mountVolumes, planDelivery, type Volumes } from './delivery.js';
import { type EarlierPass, findConflict, findEarlierPass, upgradeImage } from './earlier.js';
import { readFacts } from './facts.js';
import type { Field, Warn } from './field.js';
import { warnOfHazards } from './hazards.js';
import { type ImageFacts, lookUpImages } from './images.js';
import type { Member } from './member.js';
import { findOwnContainer, imageOf, ownContainer } from './own-containers.js';
import { refuseOtherPlatforms } from './platform.js';
import { meshProbes, warnOfClosedEndpoint } from './presets.js';
import type { Request } from './request.js';
import { growMemory } from './resources.js';
import { type Pod, readPod } from './roles.js';
import { arrangeContainers, keepPorts, makeNative } from './sidecars.js';
import { gateOf, hasLocalProbe, shellOf, startupProbeOf, type Wait, waitFor } from './waits.js';
import type { Workload } from './workloads.js';
import { wrapContainer } from './wrap.js';

export interface PlanContext {
  images?: ImageLookup | undefined;
  warn: Warn;
  /** Told where a pod that is already injected differs from what is asked. If it returns, the earlier wrappers stay. */
  onConflict: (where: Field) => void;
  /** Whether what an earlier pass added gets the image that is asked for now. */
  upgrades?: true;
}

interface Plan {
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

/** All that has to change in one pod. Throws a `UsageError` at the first thing that would not work. */
export async function planPod(workload: Workload, request: Request, context: PlanContext): Promise<Edit[]> {
  const { warn } = context;
  checkNames(workload, request);
  const earlier = findEarlierPass(workload, request.skip);
  const pod = readPod(workload, request, earlier, warn);
  const { wrappers, images } = await wrapPod(pod, workload, request, earlier, context);
  const conflict = earlier && findConflict(earlier, wrappers, workload, request);
  if (conflict) context.onConflict(conflict);

  const awaited = awaitedContainers(wrappers);
  const waits = planWaits(pod, wrappers, awaited, workload, warn);
  if (!earlier) {
    warnOfUnusedAnnotations(
      wrappers,
      pod.sidecars.map(({ name }) => name),
      workload,
      request,
      warn,
    );
    for (const preset of pod.presets) warnOfClosedEndpoint(preset, warn);
  }
  return [
    ...writePlan({ workload, request, pod, earlier, wrappers, images, awaited, waits }, warn),
    ...(context.upgrades ? upgradeImage(workload, request) : []),
    ...noteSkipped(workload, request),
  ];
}

async function wrapPod(
  pod: Pod,
  workload: Workload,
  request: Request,
  earlier: EarlierPass | undefined,
  context: PlanContext,
): Promise<Pick<Plan, 'wrappers' | 'images'>> {
  const probing = pod.sidecars.filter(hasLocalProbe).map(({ name }) => name);
  const names = chooseWrapped(pod, [...probing, ...(earlier?.flags.keys() ?? [])]);
  const units = pod.units.filter(({ name }) => names.has(name));
  const added = units.filter(({ name }) => !earlier?.flags.has(name));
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
      // A wrapper that is already there is planned only to be compared, and has had its warnings.
      warn: added.includes(unit) ? context.warn : (): void => undefined,
    });
    return [unit.name, own] as const;
  });
  const wrappers = planWrappers(pod, new Map(facts), (unit, { option, message }) =>
    (unit.sourceOf(option) ?? unit.value).refuse(message),
  );
  return { wrappers, images };
}

function awaitedContainers(wrappers: readonly PlannedWrapper[]): Plan['awaited'] {
  const direct = new Map(
    wrappers.map(({ unit, policy: { birth } }) => [
      unit.name,
      [...peerNames(birth), ...birth.flatMap((wait) => (wait.kind === 'k8s' ? [wait.container] : []))],
    ]),
  );
  return new Map([...direct].map(([name, first]) => [name, reachableFrom(direct, first)]));
}

/** Nobody waits for a sidecar that itself waits for an ordinary container, since that starts after the wait. */
function planWaits(
  pod: Pod,
  wrappers: readonly PlannedWrapper<Member>[],
  awaited: Plan['awaited'],
  workload: Workload,
  warn: Warn,
): Wait[] {
  const isJob = pod.restartPolicy !== 'Always';
  const ordinary = pod.units.filter(({ isManaged }) => !isManaged);
  const work = isJob ? ordinary.filter(({ role }) => role !== 'unlisted').map(({ name }) => name) : [];
  const moved = pod.sidecars.filter(({ isInit }) => !isInit);
  const order = [...workload.nativeSidecars, ...moved].map(({ name }) => name);
  const laterThan = ({ name }: Member): string[] =>
    [...(awaited.get(name) ?? [])].filter((other) => !order.includes(other) || isListedAfter(other, name));
  const isListedAfter = (other: string, name: string): boolean => {
    const listed = pod.sidecars.map((sidecar) => sidecar.name);
    const among = listed.includes(other) && listed.includes(name) ? listed : order;
    return among.indexOf(other) > among.indexOf(name);
  };
  for (const wrapper of wrappers.filter(({ unit }) => unit.isManaged)) {
    checkNativeWrapper(wrapper, laterThan(wrapper.unit)[0], work, workload);
  }
  return pod.sidecars
    .filter((sidecar) => laterThan(sidecar).every((other) => order.includes(other)))
    .flatMap((sidecar) => waitFor(sidecar, awaited.has(sidecar.name), { isJob, presets: pod.presets, warn }) ?? []);
}

function writePlan(plan: Plan, warn: Warn): Edit[] {
  const { workload, request, pod, earlier, images, awaited, waits } = plan;
  const added = plan.wrappers.filter(({ unit }) => !earlier?.flags.has(unit.name));
  const moved = pod.sidecars.filter(({ isInit }) => !isInit);
  const model =
    pod.units.find(({ role }) => role === 'keystone') ?? pod.units.find(({ isManaged }) => !isManaged) ?? pod.units[0];
  if (!model) return [];
  const timeout = model.isSet('birth-timeout') ? model.given.settings['birth-timeout'] : undefined;
  const probes = waits
    .filter(({ command }) => command)
    .map((wait) => ({ wait, shell: shellOf(wait.sidecar, workload) }));
  const shellLess = probes.filter(({ shell }) => !shell).map(({ wait }) => wait.sidecar);
  const runners = [...added.map(({ unit }) => unit), ...shellLess];

  const present: Volumes = { executable: findDelivery(workload)?.volume, graveyard: earlier?.graveyard };
  const purpose = added[0]
    ? `to wrap ${added[0].unit.name}`
    : `to wait for the readinessProbe of ${shellLess[0]?.name}, unless it gets a startupProbe`;
  const { volumes, edits, installer } =
    runners.length > 0
      ? planDelivery(workload, request, present, { hasWrappers: added.length > 0, purpose })
      : { volumes: present, edits: [], installer: undefined };
  const oldGate = findOwnContainer('gate', workload);
  const gate = !oldGate || moved.length > 0 ? makeGate(plan, gateOf(waits, timeout), volumes, model) : undefined;
  if (gate || shellLess.length > 0) refuseOtherPlatforms(workload);
  if (added.length > 0) warnOfHazards(workload, added, warn);
  // A native sidecar needs the executable before it starts.
  const oldInstaller =
    moved.length > 0 || runners.some(({ isManaged }) => isManaged)
      ? findOwnContainer('installer', workload)
      : undefined;

  return [
    ...added.flatMap((wrapper) =>
      wrapContainer(wrapper, { workload, request, volumes, image: images.get(wrapper.unit.name), warn }),
    ),
    ...shellLess.flatMap((sidecar) => mountVolumes(sidecar, volumes)),
    ...probes.map(({ wait, shell }): Edit => ({
      op: 'set',
      path: wait.sidecar.value.get('startupProbe').path,
      value: startupProbeOf(wait, timeout, shell ? { shell } : { executable: executableOf(request) }),
    })),
    ...growMemory(runners, workload),
    ...moved.map(makeNative),
    ...keepPorts(moved, model, workload, pod.restartPolicy !== 'Always'),
    ...edits,
    ...arrangeContainers(workload, {
      sidecars: pod.sidecars,
      areFirst: request['sidecars-first'][0] === 'true',
      installer: installer ? ownContainer('installer', installer, workload, request, model) : oldInstaller,
      gate,
      oldGate: gate && oldGate,
      awaited,
    }),
  ];
}

function makeGate(
  { workload, request, waits, awaited }: Plan,
  task: ReturnType<typeof gateOf>,
  { graveyard }: Volumes,
  model: Member,
): Mapping | undefined {
  if (!task) return undefined;
  const [first] = waits.filter(({ dependencies }) => dependencies.length > 0).map(({ sidecar }) => sidecar.name);
  if (request.executable.length === 0)
    imageOf(request, `to wait until ${first} is ready, unless it gets a startupProbe`);
  const readsTombstones = graveyard !== undefined && waits.some(({ sidecar }) => awaited.has(sidecar.name));
  const volumeMounts = readsTombstones ? [{ name: graveyard, mountPath: OPTIONS.graveyard.default }] : [];
  return ownContainer('gate', { ...task, volumeMounts }, workload, request, model);
}

/** The webhook plans an annotated pod again, and does not know the flags of `inject`. */
function noteSkipped({ template, containers }: Workload, request: Request): Edit[] {
  const skipped = request.skip.filter((name) => containers.some((container) => container.name === name));
  if (skipped.length === 0 || request.annotationOf('skip') || ourAnnotations(template).length === 0) return [];
  return [{ op: 'set', path: template.get('metadata', 'annotations', `${PREFIX}skip`).path, value: skipped.join(',') }];
}
