// Who starts a container again, and what follows from that for the wrappers.
import type { Settings } from '../../config/options.js';
import { EXIT_CODES, isEveryFailure } from '../../config/platform-restart.js';
import type { Field, Warn } from './field.js';
import type { Member } from './member.js';
import type { Container, Workload } from './workloads.js';

export type RestartPolicy = 'Never' | 'OnFailure' | 'Always';

/** These kinds keep their pods running, and Knative's Service and Configuration do not take the field. */
const SERVING_KIND = /^(?!.*Job).*(Rollout|Deployment|Set|Service|Configuration)$/;

/** A preset stands for a container that may join the pod later. */
export function podRestartPolicy(workload: Workload, hasPreset: boolean): RestartPolicy {
  const { spec, template, isCustom, kind, title, containers, nativeSidecars } = workload;
  // Kubeflow's jobs have it beside the template. For ExitCode, their controller replaces the pod.
  const beside = isCustom && template.parent?.isMapping ? template.parent.get('restartPolicy') : undefined;
  const written = beside?.optionalText()?.replace('ExitCode', 'Never') ?? spec.get('restartPolicy').optionalText();
  if (written === 'Never' || written === 'OnFailure') return written;
  const isAlone = containers.length + nativeSidecars.length === 1 && !hasPreset;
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
export function restartsAll({ spec }: Workload): boolean {
  const all = [...spec.get('containers').items(), ...spec.get('initContainers').items()];
  const rules = all.flatMap((container) => container.get('restartPolicyRules').items());
  return rules.some((rule) => rule.get('action').text() === 'RestartAllContainers');
}

/** One value for the whole pod: the containers with no role stay for as long as a keystone may run again. */
export function impliedRelease(members: readonly Member[], pod: RestartPolicy, warn: Warn): Settings['release-on'] {
  const keystones = members.filter(({ role }) => role === 'keystone');
  const unlisted = members.filter(({ role }) => role === 'unlisted');
  const retried = keystones.map((keystone) => retriedCodes(keystone, pod));
  const own = keystones.find((_, index) => pod === 'Never' && retried[index]?.length);
  if (own && unlisted[0]) {
    warn(
      own.value.get('restartPolicy'),
      `${unlisted[0].name} stays for a retry of ${own.name}, and for ever on a cluster that drops this field: turn the feature gate ContainerRestartRules on, or list ${unlisted[0].name} among the sidecars`,
    );
  }
  if (pod === 'Always' || retried.some((codes) => codes.length === EXIT_CODES.length)) return 'never';
  for (const { name, value } of unlisted.filter((member) => retriedCodes(member, pod).includes(0))) {
    value
      .get('restartPolicy')
      .refuse(
        `the kubelet would restart ${name} after the work, so the pod would never end: list it among the sidecars`,
      );
  }
  if (keystones.length === 0) return pod === 'OnFailure' ? 'success' : 'exit';
  // With a failure that is not retried, waiting for a success would hang the pod.
  return retried.every(isEveryFailure) ? 'success' : 'exit';
}

function codesOf(rule: Field): (code: number) => boolean {
  const values = rule.get('exitCodes', 'values').texts().map(Number);
  const isIn = rule.get('exitCodes', 'operator').text() === 'In';
  return (code) => values.includes(code) === isIn;
}
