// Who starts a container again, and what follows from that for the wrappers.
import { leavesOf } from '../../config/conditions.js';
import { awaitsEnd, peerNames } from '../../config/dependencies.js';
import type { Field, Warn } from './field.js';
import type { Member } from './member.js';
import type { Container, Workload } from './workloads.js';

export type RestartPolicy = 'Never' | 'OnFailure' | 'Always';

const EXIT_CODES = Array.from({ length: 256 }, (_, code) => code);
const BATCH_KIND = /Job|Run$|Workflow/;
const SERVING_KIND = /^(?!.*Job).*(Rollout|Deployment|Set|Service)$/;

export function podRestartPolicy(workload: Workload, warn: Warn): RestartPolicy {
  const { spec, template, isCustom, kind, title, containers } = workload;
  // Kubeflow's jobs have it beside the template. For ExitCode, their controller replaces the pod.
  const beside = isCustom && template.parent?.isMapping ? template.parent.get('restartPolicy') : undefined;
  const written = beside?.optionalText()?.replace('ExitCode', 'Never') ?? spec.get('restartPolicy').optionalText();
  if (written === 'Never' || written === 'OnFailure') return written;
  if (written !== undefined || !isCustom || SERVING_KIND.test(kind)) return 'Always';
  const guess = BATCH_KIND.test(kind) ? 'Never' : 'Always';
  if (containers.length > 1) {
    warn(
      spec,
      `${title} has no restartPolicy, and is taken to have ${guess}: if its controller sets another, write that`,
    );
  }
  return guess;
}

/** The exit codes after which the kubelet starts a container again. */
export function retriedCodes({ value }: Container, pod: RestartPolicy): readonly number[] {
  const policy = value.get('restartPolicy').optionalText() ?? pod;
  if (policy === 'Always') return EXIT_CODES;
  const rules = value.get('restartPolicyRules').items().map(codesOf);
  if (policy === 'OnFailure') rules.unshift((code) => code !== 0);
  return rules.length > 0 ? EXIT_CODES.filter((code) => rules.some((matches) => matches(code))) : [];
}

/** `wantsList`: under `--release-on exit`, only a list of codes keeps an end that is retried from releasing anyone. */
export function platformRestart(codes: readonly number[], wantsList: boolean): string {
  if (codes.length === 0) return 'no';
  if (codes.length === EXIT_CODES.length) return 'always';
  if (isEveryFailure(codes) && !wantsList) return 'on-failure';
  const firsts = codes.filter((code, index) => codes[index - 1] !== code - 1);
  const lasts = codes.filter((code, index) => codes[index + 1] !== code + 1);
  return firsts.map((first, index) => (first === lasts[index] ? first : `${first}-${lasts[index]}`)).join(',');
}

/** One value for the whole pod: the sidecars stay for as long as a keystone may run again. */
export function impliedRelease(members: readonly Member[], pod: RestartPolicy, warn: Warn): string {
  const keystones = members.filter(({ given }) => given.role === 'keystone');
  const retried = keystones.map((keystone) => retriedCodes(keystone, pod));
  const own = keystones.find((_, index) => pod === 'Never' && retried[index]?.length);
  if (own && members.length > keystones.length) {
    warn(
      own.value.get('restartPolicy'),
      `the sidecars stay for a retry of ${own.name}, and for ever on a cluster that drops this field: turn the feature gate ContainerRestartRules on, or remove it`,
    );
  }
  if (pod === 'Always' || retried.some((codes) => codes.length === EXIT_CODES.length)) return 'never';
  for (const member of members) {
    if (!retriedCodes(member, pod).includes(0)) continue;
    warn(
      member.value.get('restartPolicy'),
      `the kubelet restarts ${member.name} even after it is released, so the pod never ends: remove this`,
    );
  }
  // With a failure that is not retried, waiting for a success would hang the pod.
  return retried.every(isEveryFailure) ? 'success' : 'exit';
}

/**
 * The `--restart` that does for a sidecar what the kubelet does for a native one.
 * `isToldToQuit` says that a preset asks it to leave.
 */
export function sidecarRestart(
  sidecar: Member,
  members: readonly Member[],
  pod: RestartPolicy,
  isToldToQuit: boolean,
): string | undefined {
  const { name, value, given } = sidecar;
  // Its own policy is the user's word on the matter.
  if (pod === 'Always' || !value.get('restartPolicy').isEmpty) return undefined;
  // Whoever depends on its end has to see that end.
  const isWatched = members.some(({ given: { vital, birth, death } }) => {
    const others = [...birth, ...leavesOf(death).filter((leaf) => leaf.kind === 'peer')];
    return peerNames([...vital, ...others.filter(awaitsEnd)]).includes(name);
  });
  if (isWatched) return undefined;
  // One with no port and no probe may be a step that is meant to run once.
  const isServer =
    given.health !== undefined ||
    ['ports', 'startupProbe', 'readinessProbe', 'livenessProbe'].some((key) => !value.get(key).isEmpty);
  return isServer && !isToldToQuit ? 'always' : 'on-failure';
}

function isEveryFailure(codes: readonly number[]): boolean {
  return codes.length === EXIT_CODES.length - 1 && codes[0] === 1;
}

function codesOf(rule: Field): (code: number) => boolean {
  const values = rule.get('exitCodes', 'values').texts().map(Number);
  const isIn = rule.get('exitCodes', 'operator').text() === 'In';
  return (code) => values.includes(code) === isIn;
}
