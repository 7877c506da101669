import type { Platform } from '../images/registry.js';
import type { Field } from './field.js';
import type { Workload } from './workloads.js';

const ARCHITECTURES = ['amd64', 'arm64'];

/** As far as the pod chooses one. */
export function platformOf({ spec }: Workload): Platform {
  const architecture = chosenLabel(spec, 'arch')?.text();
  return { os: 'linux', ...(architecture && { architecture }) };
}

export function refuseOtherPlatforms({ spec, title, containers, advice }: Workload): void {
  const system = [spec.get('os', 'name'), chosenLabel(spec, 'os')].find((name) => name?.text() === 'windows');
  const hostProcess = [spec, ...containers.map(({ value }) => value)]
    .map((owner) => owner.get('securityContext', 'windowsOptions', 'hostProcess'))
    .find((flag) => flag.text() === 'true');
  (system ?? hostProcess)?.refuse(`epitaph runs on Linux only: ${advice.leaveOut(title)}`);
  const architecture = chosenLabel(spec, 'arch');
  if (architecture && !ARCHITECTURES.includes(architecture.text())) {
    architecture.refuse(`epitaph runs on ${ARCHITECTURES.join(' and ')} only: ${advice.leaveOut(title)}`);
  }
}

/** The one value that the node's label may have, by `nodeSelector` or by a required affinity. */
function chosenLabel(spec: Field, label: 'os' | 'arch'): Field | undefined {
  const keys = [`kubernetes.io/${label}`, `beta.kubernetes.io/${label}`];
  const selected = keys.map((key) => spec.get('nodeSelector', key)).find(({ isEmpty }) => !isEmpty);
  if (selected) return selected;
  const required = spec.get('affinity', 'nodeAffinity', 'requiredDuringSchedulingIgnoredDuringExecution');
  // A node has to match any one of the terms, so all of them must say the same.
  const terms = required.get('nodeSelectorTerms').items();
  const choices = terms.map((term) => {
    const expressions = term.get('matchExpressions').items();
    const match = expressions.find(
      (one) => keys.includes(one.get('key').text()) && one.get('operator').text() === 'In',
    );
    const values = match?.get('values').items() ?? [];
    return values.length === 1 ? values[0] : undefined;
  });
  return choices.every((choice) => choice?.text() === choices[0]?.text()) ? choices[0] : undefined;
}
