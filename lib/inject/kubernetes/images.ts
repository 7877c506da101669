import { Failure } from '../../log/errors.js';
import type { ImageConfig } from '../images/registry.js';
import type { ImageLookup } from '../options.js';
import { givenCommand, hasCommand } from './command.js';
import type { Warn } from './field.js';
import type { Member } from './member.js';
import { platformOf } from './platform.js';
import type { Request } from './request.js';
import type { Workload } from './workloads.js';

export interface ImageFacts {
  config: ImageConfig;
  /** The image with its digest, if the container is to be pinned. */
  pinned: string | undefined;
}

/** By container. One that has a command is looked up for its STOPSIGNAL alone, so failing at that is only a warning. */
export async function lookUpImages(
  members: readonly Member[],
  workload: Workload,
  request: Request,
  lookup: ImageLookup,
  warn: Warn,
): Promise<Map<string, ImageFacts>> {
  const platform = platformOf(workload);
  const needsCommand = (member: Member): boolean => !hasCommand(member) && !givenCommand(member, request);
  const needsSignal = (member: Member): boolean =>
    !member.sourceOf('stop-signal') && member.value.get('lifecycle', 'stopSignal').isEmpty;
  const wanted = members.filter((member) => needsCommand(member) || needsSignal(member));
  const results = await Promise.allSettled(
    wanted.map(async ({ value }) =>
      lookup.resolve(value.get('image').text(), platform, {
        isAlwaysPulled: value.get('imagePullPolicy').text() === 'Always',
      }),
    ),
  );

  const facts = new Map<string, ImageFacts>();
  wanted.forEach((member, index) => {
    const image = member.value.get('image');
    const result = results[index];
    if (result?.status === 'fulfilled') {
      const { config, pinned } = result.value;
      facts.set(member.name, {
        config,
        pinned: needsCommand(member) && mayPin(member, pinned, lookup, workload, warn) ? pinned : undefined,
      });
      return;
    }
    const error: unknown = result?.reason;
    if (!(error instanceof Failure)) throw error;
    if (needsCommand(member)) {
      image.refuse(
        `${member.name} has no command: ${error.message}. To do without it, ${workload.advice.command(member.name)}`,
      );
    }
    warn(image, `${member.name} will be stopped with TERM, since its STOPSIGNAL could not be read: ${error.message}`);
  });
  return facts;
}

/** The wrapper's command is right only for the image that it was read from. A tag may be moved to another. */
function mayPin(
  { name, value }: Member,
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
