// How the kubelet would probe, stop and restart a container that had no wrapper.
import type { Action } from '../../config/actions.js';
import { EXIT_CODES } from '../../config/platform-restart.js';
import type { Field } from '../../documents/field.js';
import { quoted } from '../../log/text.js';
import type { Facts, Written } from '../../plan/unit.js';
import type { Probe } from '../../probes/probe.js';
import { BadValue } from '../../values/basic.js';
import { parseSignal } from '../../values/signals.js';
import type { ImageConfig } from '../images/formats.js';
import { hasOurInit } from './command.js';
import { allowanceOf, translateHook, translateProbe } from './handlers.js';
import type { PodUnit } from './unit.js';
import { type Container, hasCommand, PREFIX, type Warn, type Workload } from './workloads.js';

const DEFAULT_GRACE_SECONDS = 30;
/** The kubelet leaves this long between the stop signal and KILL, even if the grace period is over. */
const LEAST_GRACE_MS = 2000;
/** Docker's official images that name a STOPSIGNAL. */
const IMAGE_WITH_SIGNAL = /^(?:(?:index\.)?docker\.io\/)?(?:library\/)?(?:nginx|httpd|haproxy|postgres)(?:[:@]|$)/;

interface FactsContext {
  workload: Workload;
  restartPolicy: RestartPolicy;
  image: ImageConfig | undefined;
  /** The readiness probes of the mesh proxies that are added to the pod later. */
  meshes: Written<Probe>[];
  /** Whether anything waits for the container to be ready. */
  isAwaited: boolean;
  /** Whether the container's wrapper stops it when the work has ended. */
  isReleased: boolean;
  warn: Warn;
}

export function readFacts(unit: PodUnit, context: FactsContext): Facts {
  const { workload, restartPolicy, image, meshes, isAwaited, isReleased, warn } = context;
  const probe = readyProbeOf(unit);
  if (isReleased && !image) warnOfUnreadSignal(unit, workload, warn);
  const awaits = unit.isManaged || unit.given.settings.preset.length > 0 ? [] : meshes;
  warnOfDroppedWaits(unit, awaits, warn);
  return {
    readyProbe: probe && !unit.isSet('ready') ? readProbe(unit, probe, isAwaited ? warn : undefined) : undefined,
    readyWithin: probe ? allowanceOf(probe) * 1000 : 0,
    retriedCodes: retriedCodes(unit, unit.isManaged ? 'Always' : restartPolicy),
    stopSignal: unit.isSet('stop-signal') ? undefined : stopSignalOf(unit, image, warn),
    gracePeriod: gracePeriodOf(workload),
    leastGracePeriod: LEAST_GRACE_MS,
    preStop: isReleased ? preStopOf(unit, warn) : undefined,
    isPid1: sharedPids(workload).length === 0 && !(image && !hasCommand(unit) && hasOurInit(image)),
    awaits,
  };
}

export function gracePeriodOf({ spec }: Workload): number {
  return (spec.get('terminationGracePeriodSeconds').number() ?? DEFAULT_GRACE_SECONDS) * 1000;
}

/** The fields that put the pod's containers into one PID namespace. */
export function sharedPids({ spec }: Workload): Field[] {
  return [spec.get('shareProcessNamespace'), spec.get('hostPID')].filter((field) => field.isTrue);
}

/** Whether only the image can say which signal stops the container. */
export function needsImageSignal({ isSet, value }: PodUnit): boolean {
  return !isSet('stop-signal') && value.get('lifecycle', 'stopSignal').isEmpty;
}

function readyProbeOf({ value }: Container): Field | undefined {
  return [value.get('startupProbe'), value.get('readinessProbe')].find(({ isEmpty }) => !isEmpty);
}

export function readProbe(
  { name, value }: Container,
  probe: Field,
  warn: Warn | undefined,
): Written<Probe> | undefined {
  const { written, lost } = translateProbe(probe, value);
  if (lost) {
    const fix = `annotate ${PREFIX}ready.${name} to change that`;
    warn?.(
      probe,
      `cannot translate the ${probe.step} of ${name}: ${lost}. It counts as ready as soon as it starts; ${fix}`,
    );
  }
  return written;
}

/** The runtime sends this signal in place of TERM, and the wrapper's own stops have to do the same. */
function stopSignalOf({ name, value }: PodUnit, image: ImageConfig | undefined, warn: Warn): number | undefined {
  const own = value.get('lifecycle', 'stopSignal');
  const signal = own.optionalText() ?? image?.stopSignal;
  try {
    return signal === undefined ? undefined : parseSignal(signal);
  } catch (error) {
    if (!(error instanceof BadValue)) throw error;
    const fix = `annotate ${PREFIX}stop-signal.${name}`;
    warn(own, `${name} will be stopped with TERM, since ${quoted(signal ?? '')} is no signal: ${fix}`);
    return undefined;
  }
}

function warnOfDroppedWaits(unit: PodUnit, awaits: readonly Written<Probe>[], warn: Warn): void {
  const own = unit.sourceOf('birth-deps');
  const labels = unit.given.settings['birth-deps'].map(({ label }) => label);
  const dropped = awaits.filter(({ label }) => !labels.includes(label)).map(({ text }) => text);
  if (own && dropped.length > 0)
    warn(own, `${unit.name} has birth-deps of its own, so it does not wait for the preset: add ${dropped.join(',')}`);
}

function warnOfUnreadSignal(unit: PodUnit, { advice }: Workload, warn: Warn): void {
  const { name, value } = unit;
  const image = value.get('image');
  if (!needsImageSignal(unit) || !IMAGE_WITH_SIGNAL.test(image.text())) return;
  const fix = `${advice.resolveImages}, or annotate ${PREFIX}stop-signal.${name}`;
  warn(image, `the image of ${name} has a STOPSIGNAL, and its wrapper would send TERM: ${fix}`);
}

function preStopOf(unit: PodUnit, warn: Warn): Written<Action> | undefined {
  const { name, value } = unit;
  const hook = value.get('lifecycle', 'preStop');
  if (hook.isEmpty) return undefined;
  const { written, lost } = unit.isSet('pre-stop')
    ? { lost: 'it has a --pre-stop of its own' }
    : translateHook(hook, value);
  if (lost)
    warn(
      hook,
      `the preStop hook of ${name} runs only when the pod is deleted, and not when its wrapper stops it: ${lost}`,
    );
  return written;
}

export type RestartPolicy = 'Never' | 'OnFailure' | 'Always';

/**
 * These custom kinds keep their pods running. Knative's Service and Configuration do not even accept a restartPolicy.
 */
const SERVING_KIND = /^(?!.*Job).*(Rollout|Deployment|Set|Service|Configuration)$/;

/** A pod with a preset does not count as having one container, since the preset's container may be added later. */
export function podRestartPolicy(workload: Workload, hasPreset: boolean): RestartPolicy {
  const { spec, template, isCustom, kind, title, wrappable } = workload;
  // Kubeflow's jobs have the policy beside the template. Under ExitCode, their controller replaces the whole pod.
  const beside = isCustom && template.parent?.isMapping ? template.parent.get('restartPolicy') : undefined;
  const written = beside?.optionalText()?.replace('ExitCode', 'Never') ?? spec.get('restartPolicy').optionalText();
  if (written === 'Never' || written === 'OnFailure') return written;
  const isAlone = wrappable.length === 1 && !hasPreset;
  if (written !== undefined || !isCustom || isAlone || SERVING_KIND.test(kind)) return 'Always';
  return spec.refuse(
    `${title} has no restartPolicy, which decides when its containers stop: write the one that its controller sets (Never, OnFailure or Always)`,
  );
}

/** The exit codes after which the kubelet starts a container again. */
export function retriedCodes({ value }: Container, pod: RestartPolicy): readonly number[] {
  const policy = value.get('restartPolicy').optionalText() ?? pod;
  if (policy === 'Always') return EXIT_CODES;
  const rules = value.get('restartPolicyRules').items().map(codesOf);
  if (policy === 'OnFailure') rules.unshift((code) => code !== 0);
  return rules.length > 0 ? EXIT_CODES.filter((code) => rules.some((matches) => matches(code))) : [];
}

/** Whether one container's exit can make the kubelet start the whole pod again in place. */
export function restartsAll({ containers, initContainers }: Workload): boolean {
  const all = [...containers.map(({ value }) => value), ...initContainers];
  const rules = all.flatMap((container) => container.get('restartPolicyRules').items());
  return rules.some((rule) => rule.get('action').text() === 'RestartAllContainers');
}

function codesOf(rule: Field): (code: number) => boolean {
  const values = rule.get('exitCodes', 'values').texts().map(Number);
  const isIn = rule.get('exitCodes', 'operator').text() === 'In';
  return (code) => values.includes(code) === isIn;
}
