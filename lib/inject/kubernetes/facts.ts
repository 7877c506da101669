// What the kubelet would do for a container that had no wrapper.
import type { Action } from '../../config/actions.js';
import type { Probe } from '../../config/dependencies.js';
import { parseSignal } from '../../config/signals.js';
import { BadValue } from '../../config/values.js';
import { quoted } from '../../log/text.js';
import type { Facts, Written } from '../../plan/unit.js';
import type { ImageConfig } from '../images/registry.js';
import { PREFIX } from './annotations.js';
import { hasCommand, hasOurInit } from './command.js';
import type { Field, Warn } from './field.js';
import { allowanceOf, translateHook, translateProbe } from './handlers.js';
import type { Member } from './member.js';
import { type RestartPolicy, retriedCodes } from './restarts.js';
import type { Container, Workload } from './workloads.js';

const DEFAULT_GRACE_SECONDS = 30;
const LEAST_GRACE_MS = 2000;
/** Docker's official images that name a STOPSIGNAL. */
const IMAGE_WITH_SIGNAL = /^(?:(?:index\.)?docker\.io\/)?(?:library\/)?(?:nginx|httpd|haproxy|postgres)(?:[:@]|$)/;

export interface Surroundings {
  workload: Workload;
  restartPolicy: RestartPolicy;
  image: ImageConfig | undefined;
  /** The readiness of the meshes that are added to the pod later. */
  meshes: Written<Probe>[];
  isAwaited: boolean;
  /** Whether its wrapper stops it once its work is over. */
  isReleased: boolean;
  warn: Warn;
}

export function readFacts(member: Member, surroundings: Surroundings): Facts {
  const { workload, restartPolicy, image, meshes, isAwaited, isReleased, warn } = surroundings;
  const probe = readyProbeOf(member);
  const sharesPids = ['shareProcessNamespace', 'hostPID'].some((key) => workload.spec.get(key).text() === 'true');
  if (isReleased && !image) warnOfUnreadSignal(member, workload, warn);
  const awaits = member.isManaged || member.given.settings.preset.length > 0 ? [] : meshes;
  warnOfDroppedWaits(member, awaits, warn);
  return {
    readyProbe: probe && !member.isSet('ready') ? readProbe(member, probe, isAwaited ? warn : undefined) : undefined,
    readyWithin: probe ? allowanceOf(probe) * 1000 : 0,
    retriedCodes: retriedCodes(member, member.isManaged ? 'Always' : restartPolicy),
    stopSignal: member.isSet('stop-signal') ? undefined : stopSignalOf(member, image, warn),
    gracePeriod: gracePeriodOf(workload),
    leastGracePeriod: LEAST_GRACE_MS,
    preStop: isReleased ? preStopOf(member, warn) : undefined,
    isPid1: !sharesPids && !(image && !hasCommand(member) && hasOurInit(image)),
    awaits,
  };
}

export function gracePeriodOf({ spec }: Workload): number {
  return (spec.get('terminationGracePeriodSeconds').number() ?? DEFAULT_GRACE_SECONDS) * 1000;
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

/** The runtime sends this in place of TERM, and the wrapper's own stops have to do the same. */
function stopSignalOf({ name, value }: Member, image: ImageConfig | undefined, warn: Warn): number | undefined {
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

function warnOfDroppedWaits(member: Member, awaits: readonly Written<Probe>[], warn: Warn): void {
  const own = member.sourceOf('birth-deps');
  const labels = member.given.settings['birth-deps'].map(({ label }) => label);
  const dropped = awaits.filter(({ label }) => !labels.includes(label)).map(({ text }) => text);
  if (own && dropped.length > 0)
    warn(own, `${member.name} has birth-deps of its own, so it does not wait for the preset: add ${dropped.join(',')}`);
}

function warnOfUnreadSignal(member: Member, { advice }: Workload, warn: Warn): void {
  const { name, value } = member;
  const image = value.get('image');
  const isKnown = member.isSet('stop-signal') || !value.get('lifecycle', 'stopSignal').isEmpty;
  if (isKnown || !IMAGE_WITH_SIGNAL.test(image.text())) return;
  const fix = `${advice.resolveImages}, or annotate ${PREFIX}stop-signal.${name}`;
  warn(image, `the image of ${name} has a STOPSIGNAL, and its wrapper would send TERM: ${fix}`);
}

function preStopOf(member: Member, warn: Warn): Written<Action> | undefined {
  const { name, value } = member;
  const hook = value.get('lifecycle', 'preStop');
  if (hook.isEmpty) return undefined;
  const { written, lost } = member.isSet('pre-stop')
    ? { lost: 'it has a --pre-stop of its own' }
    : translateHook(hook, value);
  if (lost)
    warn(
      hook,
      `the preStop hook of ${name} runs only when the pod is deleted, and not when ${name} is released: ${lost}`,
    );
  return written;
}
