import { posix } from 'node:path';
import { joinWords } from '../../config/words.js';
import { mayNeedPid1 } from '../own-init.js';
import type { Image } from './images.js';
import { hasVariable, literal, type ServiceModel, type Words } from './model.js';
import type { Service, Warn } from './service.js';

/**
 * Setting `entrypoint` drops both of the image's, so they are said again, each in its own key: `compose run app sh`
 * then replaces the CMD alone, as it did before. `given` is from --command.
 */
export function wrapCommand(
  service: Service,
  image: Image | string,
  given: string[] | undefined,
  executable: string,
  warn: Warn,
): Pick<ServiceModel, 'entrypoint' | 'command'> {
  const { name, written, resolved } = service;
  const own = resolved.entrypoint ? [resolved.entrypoint].flat() : undefined;
  const fromImage = (key: 'entrypoint' | 'cmd'): string[] => {
    if (typeof image === 'string') return service.refuse(`its command is in its image, and ${image}`);
    if (hasVariable(written.image))
      warn(`the image of ${name} has a variable: run inject again when its value changes`);
    return image[key].map(literal);
  };
  const words = own ?? given?.map(literal) ?? fromImage('entrypoint');
  const [program = ''] = words;
  if (posix.basename(program) === 'epitaph') return {};
  if (mayNeedPid1(program))
    warn(`${name} starts with ${program}, which may have to be PID 1: if so, give --skip ${name}`);

  // Docker takes the image's CMD for an empty command too, and for an empty entrypoint.
  const usesCmd = !resolved.command?.length && !own?.length && (own !== undefined || !given);
  const command = usesCmd ? fromImage('cmd') : [];
  if (usesCmd && hasVariable(written.command)) {
    warn(
      `the command of ${name} is empty now, so its image's is written in its place: run inject again to use the variable`,
    );
  }
  if (!program && !resolved.command?.length && command.length === 0) {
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
