// Where Docker's init cannot be replaced, the wrapper goes in front of the entry point.
import { posix } from 'node:path';
import { joinWords } from '../../config/words.js';
import { mayNeedPid1 } from '../own-init.js';
import type { Circumstances, Member } from './member.js';
import { hasVariable, literal, type ServiceModel, type Words } from './model.js';

/** Whether the program that Docker runs, if that is known, is an init of its own. */
export function hasOwnInit({ service: { resolved }, image }: Member): boolean {
  const words = [resolved.entrypoint ?? image?.entrypoint ?? [], resolved.command ?? image?.cmd ?? []].flat();
  return mayNeedPid1(words.find(Boolean) ?? '');
}

/**
 * Setting `entrypoint` drops both of the image's, so they are said again, each in its own key: `compose run app sh`
 * then replaces the CMD alone, as it did before. `given` is from --command.
 */
export function wrapEntrypoint(
  { name, service }: Member,
  given: string[] | undefined,
  executable: string,
  { images, isSaved, warn }: Circumstances,
): Pick<ServiceModel, 'entrypoint' | 'command'> {
  const { written, resolved } = service;
  const image = images.get(name) ?? 'it was not looked for';
  const own = resolved.entrypoint ? [resolved.entrypoint].flat() : undefined;
  const [firstWord = ''] = own ?? given ?? (typeof image === 'string' ? [] : image.entrypoint);
  if (posix.basename(firstWord) === 'epitaph') return {};
  // `epitaph compose` has fetched the images of all that it starts. Should compose start another, that must not run unwrapped.
  if (!isSaved && typeof image === 'string' && !own?.length)
    return { entrypoint: ['/epitaph-could-not-read-this-image'] };
  const fromImage = (key: 'entrypoint' | 'cmd'): string[] => {
    if (isSaved && resolved.build) {
      service.refuse(
        "the override would have to repeat its image's command, which goes stale when the image is built again: use `epitaph compose`, or give the service an entrypoint",
      );
    }
    if (typeof image === 'string') return service.refuse(`its command is in its image, and ${image}`);
    if (hasVariable(written.image)) warn('the image has a variable: run inject again when its value changes', name);
    return image[key].map(literal);
  };
  const words = own ?? given?.map(literal) ?? fromImage('entrypoint');

  // Docker takes the image's CMD for an empty command too, and for an empty entrypoint.
  const usesCmd = !resolved.command?.length && !own?.length && (own !== undefined || !given);
  const command = usesCmd ? fromImage('cmd') : [];
  if (usesCmd && hasVariable(written.command)) {
    service.refuse(
      "its command is a variable that is empty now, and the override would put its image's in its place: use `epitaph compose`",
    );
  }
  if (!words[0] && !resolved.command?.length && command.length === 0) {
    service.refuse(`neither it nor its image has a command: give it one, or give --skip ${name}`);
  }

  const wrapper = [literal(executable), '--'];
  const original: Words = hasVariable(written.entrypoint)
    ? (service.copy('entrypoint', (model) => model.entrypoint) ?? [])
    : words;
  // `[""]` is a way to say none.
  const rest = original.length === 1 && original[0] === '' ? [] : original;
  return {
    entrypoint: typeof rest === 'string' ? `${joinWords(wrapper)} ${rest}` : [...wrapper, ...rest],
    command: command.length > 0 ? command : undefined,
  };
}
