// Finds the command that a wrapper has to run, and checks that it can run under one.
import { posix } from 'node:path';
import { mayNeedPid1 } from '../../plan/wrapping.js';
import type { ImageConfig } from '../images/formats.js';
import type { PodRequest } from './request.js';
import { escapeReferences } from './variables.js';
import { type Advice, type Container, hasCommand, type Warn, wordsOf } from './workloads.js';

/** What the user gave in place of the image's words. */
export function givenCommand({ name }: Container, { containerOptions, commands }: PodRequest): string[] | undefined {
  const annotation = containerOptions.find(({ container, option }) => container === name && option === 'command');
  return annotation?.items ?? commands.get(name);
}

/** The image's words that come before `args`. The runtime leaves them out when the wrapper is the `command`. */
export function missingCommand(
  container: Container,
  request: PodRequest,
  image: ImageConfig | undefined,
  advice: Advice,
): string[] {
  const { name, value } = container;
  if (hasCommand(container)) return [];
  const hasArgs = value.get('args').items().length > 0;
  const fix = `add command:, or ${advice.command(name)}`;
  const words = givenCommand(container, request) ?? (image && imageCommand(image, hasArgs));
  if (!words) {
    const needed = hasArgs ? 'ENTRYPOINT' : 'ENTRYPOINT and CMD';
    return value.refuse(
      `${name} has no command, and its image's ${needed} cannot be known from here: ${advice.resolveImages} to ask its registry, or write those words in command:, or ${advice.command(name)}`,
    );
  }
  if (words.length === 0 && !hasArgs) value.refuse(`${name} has no command, and its image has none either: ${fix}`);
  // The kubelet expands $(NAME) in `command`, but not in an image's words.
  return words.map(escapeReferences);
}

/** Refuses a container that already runs under epitaph or kubexit. `missing` is the result of `missingCommand`. */
export function refuseOwnWrapper(container: Container, missing: readonly string[], advice: Advice): void {
  const { name, value } = container;
  const base = posix.basename([...missing, ...wordsOf(container)][0] ?? '');
  if (base !== 'epitaph' && base !== 'kubexit') return;
  const fix = hasCommand(container) ? 'take that out of its command' : 'give it a command without that';
  value.get('command').refuse(`${name} already runs under ${base}: ${fix}, or ${advice.skip(name)}`);
}

export function checkProgram(container: Container, missing: readonly string[], advice: Advice, warn: Warn): void {
  const { name, value } = container;
  const [program = ''] = [...missing, ...wordsOf(container)];
  refuseOwnWrapper(container, missing, advice);
  if (mayNeedPid1(program)) {
    warn(
      value.get('command'),
      `${name} runs ${program}, and systemd and s6-overlay work only as PID 1, which the wrapper will be: if it is one of them, ${advice.skip(name)}`,
    );
  }
}

/** The API server refuses a number or a boolean where it needs a string, with a message that names no line. */
export function warnOfBareWords({ value }: Container, warn: Warn): void {
  const variables = value.get('env').items();
  const texts = [
    ...value.get('command').items(),
    ...value.get('args').items(),
    ...variables.map((variable) => variable.get('value')),
  ];
  for (const text of texts) {
    if (!text.isEmpty && typeof text.data !== 'string' && /^([-+]?\d+(\.\d*)?|[a-z]+)$/i.test(text.text())) {
      warn(text, `Kubernetes needs a string here and will not read ${text.text()} as one: put it in quotes`);
    }
  }
}

/** Whether the ENTRYPOINT starts with `epitaph --`. The wrapper then takes the place of those two words. */
export function hasOurInit({ entrypoint }: ImageConfig): boolean {
  return posix.basename(entrypoint[0] ?? '') === 'epitaph' && entrypoint[1] === '--';
}

/** `args` replace the image's CMD. */
function imageCommand(image: ImageConfig, hasArgs: boolean): string[] {
  const { entrypoint, cmd } = image;
  return [...entrypoint.slice(hasOurInit(image) ? 2 : 0), ...(hasArgs ? [] : cmd)];
}
