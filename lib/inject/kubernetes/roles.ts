// Gives each container of a pod its role, and finds the containers that the presets stand for.
import type { Settings } from '../../config/options.js';
import { EXIT_CODES, isEveryFailure } from '../../config/platform-restart.js';
import { parsePreset, type Preset } from '../../config/presets.js';
import type { Group, Written } from '../../plan/unit.js';
import { endsBefore } from '../../plan/wrapping.js';
import type { Probe } from '../../probes/probe.js';
import type { EarlierPass } from './earlier.js';
import { podRestartPolicy, type RestartPolicy, retriedCodes } from './facts.js';
import { declaredPorts } from './handlers.js';
import type { PodRequest } from './request.js';
import { checkOwnOptions, type PodUnit, presetsOf, readUnit } from './unit.js';
import { type Container, nameOf, type Warn, wordsOf, type Workload } from './workloads.js';

export interface Pod extends Group<PodUnit> {
  /** The sidecars that are or become native sidecars, in the order in which they start. */
  sidecars: PodUnit[];
  presets: PlacedPreset[];
  /** The presets' containers that stay ordinary ones, because a wrapper of an earlier pass tells them to quit. */
  outsiders: string[];
  restartPolicy: RestartPolicy;
}

export function readPod(workload: Workload, request: PodRequest, earlier: EarlierPass | undefined, warn: Warn): Pod {
  const { containers, presets, outsiders } = findContainers(workload, request, earlier);
  const placed = presets.filter(({ container }) => container);
  // The other sidecars may need the network of a preset's container, so it starts first unless the user has listed it.
  const unlisted = placed
    .flatMap(({ container }) => container?.name ?? [])
    .filter((name) => !request.sidecars.includes(name));
  const sidecars = [...new Set([...unlisted, ...request.sidecars])];
  const restartPolicy = podRestartPolicy(workload, presets.length > 0);
  const retried = containers.filter(
    (one) => !sidecars.includes(one.name) && isEveryFailure(retriedCodes(one, restartPolicy)),
  );

  const read = containers.map((container) => {
    const present = earlier?.wrappers.get(container.name);
    const isSidecar = sidecars.includes(container.name);
    // A wrapper from an earlier pass plays the sidecar's part itself, so its container is not moved.
    const isManaged = container.isInit || (isSidecar && !present);
    // The kubelet restarts a native sidecar itself, and an earlier wrapper keeps the dependencies that it was given.
    const keepsFirstEnd = isManaged || (present && !present.awaitsSuccess);
    const unit = readUnit(container, request, {
      isSidecar,
      isManaged,
      placedPresets: placed.map(({ text }) => text),
      retried: keepsFirstEnd ? [] : retried.map(({ name }) => name),
    });
    if (!present) checkOwnOptions(unit, workload, warn);
    return unit;
  });
  const units = read.map((unit): PodUnit => (followsWork(unit, read, request) ? { ...unit, role: 'keystone' } : unit));
  return {
    units,
    sidecars: sidecars.flatMap((name) => units.find((unit) => unit.name === name && unit.isManaged) ?? []),
    presets,
    outsiders,
    restartPolicy,
    releaseOn: request.releaseOn ?? impliedRelease(units, restartPolicy, warn),
  };
}

/** Finds the containers that we may change, and the container of each preset. */
function findContainers(
  workload: Workload,
  request: PodRequest,
  earlier: EarlierPass | undefined,
): { containers: Container[] } & Pick<Pod, 'presets' | 'outsiders'> {
  const isWrapped = ({ name }: Container): boolean => earlier?.wrappers.has(name) ?? false;
  const isNamed = ({ name }: Container): boolean =>
    [...request.keystones, ...request.sidecars].includes(name) ||
    request.containerOptions.some(({ container }) => container === name);
  const containers = workload.wrappable.filter(
    (one) => !request.skip.includes(one.name) && (!isCollector(one) || isNamed(one) || isWrapped(one)),
  );
  const wanted = [
    ...(request.keystones.length > 0 ? request.preset : []),
    ...containers.flatMap((one) => presetsOf(one, request)),
  ];
  const movable = containers.filter((one) => !one.isInit && !isWrapped(one));
  const presets = placePresets([...new Set(wanted)], request, [...movable, ...workload.nativeSidecars]);
  // An ordinary container that an earlier wrapper tells to quit is left to that wrapper.
  const toldToQuit = [...(earlier?.wrappers.values() ?? [])].flatMap(({ presets }) => presets);
  const left = presets.filter(({ text, container }) => toldToQuit.includes(text) && !container?.isInit);
  return {
    containers: containers.filter((one) => !left.some(({ container }) => container === one)),
    outsiders: left.flatMap(({ container }) => container?.name ?? []),
    presets: presets.map((preset) => (left.includes(preset) ? { ...preset, container: undefined } : preset)),
  };
}

/**
 * A container that starts only after all the keystones have ended is work too, or their end would stop it before it
 * ran.
 */
function followsWork(unit: PodUnit, units: readonly PodUnit[], { keystones }: PodRequest): boolean {
  if (unit.role !== 'unlisted' || unit.given.settings['birth-deps'].length === 0) return false;
  const ended = endsBefore(unit, units);
  return keystones.every((name) => ended.includes(name));
}

/** Chooses one `release-on` for the whole pod, so that containers with no role stay while a keystone may run again. */
function impliedRelease(units: readonly PodUnit[], pod: RestartPolicy, warn: Warn): Settings['release-on'] {
  const keystones = units.filter(({ role }) => role === 'keystone');
  const unlisted = units.filter(({ role }) => role === 'unlisted');
  const retried = keystones.map((keystone) => retriedCodes(keystone, pod));
  const retriedAlone = keystones.find((_, index) => pod === 'Never' && retried[index]?.length);
  if (retriedAlone && unlisted[0]) {
    warn(
      retriedAlone.value.get('restartPolicy'),
      `${unlisted[0].name} stays for a retry of ${retriedAlone.name}, and for ever on a cluster that drops this field: turn the feature gate ContainerRestartRules on, or list ${unlisted[0].name} among the sidecars`,
    );
  }
  if (pod === 'Always' || retried.some((codes) => codes.length === EXIT_CODES.length)) return 'never';
  for (const { name, value } of unlisted.filter((unit) => retriedCodes(unit, pod).includes(0))) {
    value
      .get('restartPolicy')
      .refuse(
        `the kubelet would restart ${name} after the work, so the pod would never end: list it among the sidecars`,
      );
  }
  if (keystones.length === 0) return pod === 'OnFailure' ? 'success' : 'exit';
  // If some failure is not retried, a wait for success would hang the pod.
  return retried.every(isEveryFailure) ? 'success' : 'exit';
}

/**
 * Airflow and Argo add containers that collect a task's results after it has ended, and stop those themselves. A
 * wrapper would stop them as soon as the keystones have ended, and the results would be lost.
 */
function isCollector(container: Container): boolean {
  const { name } = container;
  if (name === 'airflow-xcom-sidecar') return true;
  const isArgos = name === 'wait' || name === 'supervisor' || name.startsWith('artifact-plugin-');
  return isArgos && /(^|\/)argoexec$/.test(wordsOf(container)[0] ?? '');
}

/** What each preset's container, or the last part of its image, is usually called. */
const PRESET_CONTAINERS: Readonly<Record<string, RegExp>> = {
  istio: /^(istio-proxy|proxyv2)$/,
  envoy: /^envoy(-(proxy|sidecar|distroless|alpine))?$/,
  linkerd: /^linkerd2?-proxy$/,
  cloudsql: /^cloud-?sql(-?(auth-)?proxy)?$|^gce-proxy$/,
  dapr: /^daprd$/,
  vault: /^vault-agent$/,
  consul: /^(consul-dataplane|envoy-sidecar)$/,
};
/**
 * People write these presets' containers into their manifests themselves, under any name. An injector adds the others.
 */
const HAND_WRITTEN = ['envoy', 'cloudsql'];

/** A preset, and the container that it stands for if we recognise one in the pod. */
export interface PlacedPreset extends Preset {
  text: string;
  container: Container | undefined;
}

function placePresets(texts: readonly string[], request: PodRequest, containers: readonly Container[]): PlacedPreset[] {
  const candidates = containers.filter(({ name }) => !request.keystones.includes(name));
  return texts.map((text) => {
    const preset = parsePreset(text, {});
    const isNamed = ({ name, value }: Container): boolean =>
      [name, imageName(value.get('image').text())].some((word) => PRESET_CONTAINERS[preset.name]?.test(word));
    const port = Number(new URL((preset.ready ?? preset.quit).url).port);
    // A port is weak evidence, so it counts only for a container that is listed as a sidecar.
    const hasPort = ({ name, value }: Container): boolean =>
      request.sidecars.includes(name) && declaredPorts(value).includes(port);
    const container = isLocal(preset) ? (candidates.find(isNamed) ?? candidates.find(hasPort)) : undefined;
    return { ...preset, text, container };
  });
}

/**
 * The readiness probes of the sidecars that an injector adds later. A hand-written one may be in the pod, unrecognised.
 */
export function meshProbes(presets: readonly PlacedPreset[]): Written<Probe>[] {
  const later = presets.filter(
    (preset) => !preset.container && (!isLocal(preset) || !HAND_WRITTEN.includes(preset.name)),
  );
  return later.flatMap(({ ready }) => (ready ? [{ ...ready, text: ready.url }] : []));
}

/** The Cloud SQL proxy opens its health endpoint only if it is told to. */
export function warnOfClosedEndpoint({ name, container }: PlacedPreset, warn: Warn): void {
  if (name !== 'cloudsql' || !container?.value.get('envFrom').isEmpty) return;
  const given = [...wordsOf(container), ...container.value.get('env').items().map(nameOf)].join(' ');
  if (!/health[-_]check/i.test(given))
    warn(container.value, `the cloudsql preset needs --health-check: give that to ${container.name}`);
}

function isLocal({ quit }: Preset): boolean {
  return /^(localhost|127\.|\[::1\])/.test(new URL(quit.url).hostname);
}

function imageName(reference: string): string {
  return /([^/:@]*)(:[^/@]*)?(@.*)?$/.exec(reference.slice(0, 1000))?.[1] ?? '';
}
