// Asks registries about a pod's images, and reads which platform the pod runs on.
import type { Field } from '../../documents/field.js';
import { Failure } from '../../log/errors.js';
import type { ImageConfig } from '../images/formats.js';
import { ARCHITECTURES } from '../images/reference.js';
import type { ImageLookup } from '../settings.js';
import { givenCommand } from './command.js';
import { needsImageSignal } from './facts.js';
import type { PodRequest } from './request.js';
import type { PodUnit } from './unit.js';
import { hasCommand, type Warn, type Workload } from './workloads.js';

export interface ImageFacts {
  config: ImageConfig;
  /** The image with its digest, if the container is to be pinned. */
  pinned: string | undefined;
}

/**
 * Reads the images, and returns them by the name of their container. A container with a command needs only its image's
 * STOPSIGNAL, so a failure is then a warning.
 */
export async function lookUpImages(
  units: readonly PodUnit[],
  workload: Workload,
  request: PodRequest,
  lookup: ImageLookup,
  warn: Warn,
): Promise<Map<string, ImageFacts>> {
  // The architecture is left open unless the pod chooses one.
  const platform = { architecture: chosenLabel(workload.spec, 'arch')?.text() || undefined };
  const needsCommand = (unit: PodUnit): boolean => !hasCommand(unit) && !givenCommand(unit, request);
  const wanted = units.filter((unit) => needsCommand(unit) || needsImageSignal(unit));
  const results = await Promise.allSettled(
    wanted.map(async ({ value }) =>
      lookup.resolve(value.get('image').text(), platform, {
        isAlwaysPulled: value.get('imagePullPolicy').text() === 'Always',
      }),
    ),
  );

  const facts = new Map<string, ImageFacts>();
  wanted.forEach((unit, index) => {
    const image = unit.value.get('image');
    const result = results[index];
    if (result?.status === 'fulfilled') {
      const { config, pinned } = result.value;
      facts.set(unit.name, {
        config,
        pinned: needsCommand(unit) && mayPin(unit, pinned, lookup, workload, warn) ? pinned : undefined,
      });
      return;
    }
    const error: unknown = result?.reason;
    if (!(error instanceof Failure)) throw error;
    if (needsCommand(unit)) {
      image.refuse(
        `${unit.name} has no command: ${error.message}. To do without it, ${workload.advice.command(unit.name)}`,
      );
    }
    warn(image, `${unit.name} will be stopped with TERM, since its STOPSIGNAL could not be read: ${error.message}`);
  });
  return facts;
}

/**
 * Whether to write the digest into the manifest. The wrapper's command is right only for the image that it was read
 * from, and a tag may later name another image.
 */
function mayPin(
  { name, value }: PodUnit,
  pinned: string,
  { pin, isForOnePod }: ImageLookup,
  { advice }: Workload,
  warn: Warn,
): boolean {
  const image = value.get('image');
  if (pinned === image.text()) return false;
  const policy = value.get('imagePullPolicy').optionalText();
  const followsTag = policy ? policy === 'Always' : /(:latest|(^|\/)[^/:]*)$/.test(image.text());
  const fix = `add command:, or ${advice.command(name)}`;
  if (pin && policy === 'Never') {
    warn(image, `${name} is never pulled, and will not start if the node's image lacks this digest: ${advice.noPin}`);
  } else if (!isForOnePod && pin && followsTag) {
    image.refuse(`${name} follows its tag, and the command that was read would tie it to today's image: ${fix}`);
  } else if (!isForOnePod) {
    const kept = pin ? 'is pinned to the image that its tag names now' : 'keeps the command that its image has now';
    warn(image, `${name} ${kept}: inject the original again after a push, or ${fix}`);
  }
  return pin;
}

export function refuseOtherPlatforms({ spec, title, containers, advice }: Workload): void {
  const system = [spec.get('os', 'name'), chosenLabel(spec, 'os')].find((name) => name?.text() === 'windows');
  const hostProcess = [spec, ...containers.map(({ value }) => value)]
    .map((owner) => owner.get('securityContext', 'windowsOptions', 'hostProcess'))
    .find((flag) => flag.isTrue);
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
