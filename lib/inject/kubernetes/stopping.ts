// What a pod says of how its containers stop, as wrap options.
import { parseSignal } from '../../config/signals.js';
import { BadValue } from '../../config/values.js';
import type { Edit } from '../../documents/edits.js';
import { quoted } from '../../log/text.js';
import type { ImageConfig } from '../images/registry.js';
import { PREFIX } from './annotations.js';
import type { Warn } from './field.js';
import { translateHook } from './handlers.js';
import type { Member } from './member.js';
import type { Container, Workload } from './workloads.js';

const DEFAULT_GRACE_SECONDS = 30;
/** The kubelet leaves so long between the signal and KILL, however little of the grace period is left. */
export const LEAST_GRACE_SECONDS = 2;
/** Docker's official images that name a STOPSIGNAL. */
const IMAGE_WITH_SIGNAL = /^(?:(?:index\.)?docker\.io\/)?(?:library\/)?(?:nginx|httpd|haproxy|postgres)(?:[:@]|$)/;

export function graceSeconds({ spec }: Workload): number {
  return spec.get('terminationGracePeriodSeconds').number() ?? DEFAULT_GRACE_SECONDS;
}

/** Leaves a sidecar 5 s to stop in, or a fifth of a short grace period. Its own preStop is paid from the same time. */
export function holdSeconds(sidecar: Container, workload: Workload): number {
  const left = Math.max(graceSeconds(workload) - preStopSeconds(sidecar), 0);
  return Math.max(left - 5, (left * 4) / 5);
}

/** A keystone gets its TERM only after its preStop, and its sidecars must not have left by then. */
export function warnOfShortHold(sidecar: Container, seconds: number, members: readonly Member[], warn: Warn): void {
  for (const keystone of members.filter(({ given }) => given.role === 'keystone')) {
    const sleep = preStopSeconds(keystone);
    if (sleep === 0 || sleep < seconds + preStopSeconds(sidecar)) continue;
    warn(
      keystone.value.get('lifecycle', 'preStop'),
      `${keystone.name} sleeps ${sleep}s before it is stopped, and ${sidecar.name} stays no longer than that: raise terminationGracePeriodSeconds`,
    );
  }
}

/** The runtime sends this in place of TERM, and a release has to do the same. */
export function stopSignalOf({ name, value }: Member, image: ImageConfig | undefined, warn: Warn): string | undefined {
  const own = value.get('lifecycle', 'stopSignal');
  const signal = own.optionalText() ?? image?.stopSignal;
  if (signal === undefined) return undefined;
  try {
    return parseSignal(signal) === parseSignal('TERM') ? undefined : signal;
  } catch (error) {
    if (!(error instanceof BadValue)) throw error;
    warn(
      own,
      `${name} will be stopped with TERM, since ${quoted(signal)} is no signal: annotate ${PREFIX}stop-signal.${name}`,
    );
    return undefined;
  }
}

export function warnOfUnreadSignal({ name, value }: Member, { advice }: Workload, warn: Warn): void {
  const image = value.get('image');
  if (!IMAGE_WITH_SIGNAL.test(image.text()) || !value.get('lifecycle', 'stopSignal').isEmpty) return;
  warn(
    image,
    `the image of ${name} has a STOPSIGNAL, which is not held as TERM is: ${advice.resolveImages}, or annotate ${PREFIX}stop-signal.${name}`,
  );
}

/**
 * The kubelet runs a preStop hook only when it stops the container itself, so a release would skip it. The hook moves
 * into the wrapper, which runs it once either way. Left in both places, it would run twice on a deletion.
 */
export function movePreStop(member: Member, warn: Warn): { action: string; edit: Edit } | undefined {
  const { name, value } = member;
  const lifecycle = value.get('lifecycle');
  const hook = lifecycle.get('preStop');
  if (hook.isEmpty) return undefined;
  const { text, lost } = member.sourceOf('pre-stop')
    ? { text: undefined, lost: 'it has a --pre-stop of its own' }
    : translateHook(hook, value);
  if (text === undefined) {
    warn(
      hook,
      `the preStop hook of ${name} runs only when the pod is deleted, and not when ${name} is released: ${lost}`,
    );
    return undefined;
  }
  if (member.given.hold.length > 0 && !/^(sleep:|exec:(\S*sh -c ')?\S*sleep [\d.]+[sm]?'?$)/.test(text)) {
    warn(
      hook,
      `if the pod is deleted, the preStop hook of ${name} runs once the keystones have ended, and not at once: to leave it more time, lower ${PREFIX}hold-timeout.${name}`,
    );
  }
  const kept = lifecycle.values().filter(({ step }) => step !== 'preStop');
  const rest = Object.fromEntries(kept.map((field) => [field.step, field.toData()]));
  return { action: text, edit: { op: 'set', path: lifecycle.path, value: rest } };
}

/** As far as it can be told: the time that the hook sleeps. */
function preStopSeconds({ value }: Container): number {
  const hook = value.get('lifecycle', 'preStop');
  const command = hook.get('exec', 'command').texts().join(' ');
  const sleeps = [...command.matchAll(/\bsleep (\d+(?:\.\d+)?)(m?)s?\b/g)];
  const slept = sleeps.reduce((sum, [, count, minutes]) => sum + Number(count) * (minutes ? 60 : 1), 0);
  return hook.get('sleep', 'seconds').number() ?? slept;
}
