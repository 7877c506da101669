import { posix } from 'node:path';
import type { Addition } from '../../documents/additions.js';
import { Bare, type Mapping, toData, TRUE } from '../../documents/data.js';
import { EXECUTABLE, EXECUTABLE_DIRECTORY, type Volumes } from './installer.js';
import type { Request } from './request.js';
import { escapeReferences } from './variables.js';
import { type Container, field, type Warn } from './workloads.js';
import type { PlannedWrapper } from './wrapper.js';

export function wrapContainer(
  { container, args, graveyard }: PlannedWrapper,
  request: Request,
  volumes: Volumes,
): Addition[] {
  const command = missingCommand(container, request);
  refuseTakenPaths(container, graveyard);
  const mounts: Mapping[] = [
    // Read-only, or one container could replace what the others run.
    { name: volumes.executable, mountPath: EXECUTABLE_DIRECTORY, readOnly: TRUE },
    { name: volumes.graveyard, mountPath: graveyard },
  ];
  return [
    { path: [...container.path, 'command'], at: 'start', items: [EXECUTABLE, ...args, '--', ...command] },
    { path: [...container.path, 'volumeMounts'], at: 'end', items: mounts },
  ];
}

export function commandOf({ value }: Container): string[] {
  const words = field(value, 'command').items();
  return words.map((word) => word.text());
}

/** The API server would refuse these, with a message that names no line. */
export function warnOfBareWords({ value }: Container, warn: Warn): void {
  const variables = field(value, 'env').items();
  const texts = [
    ...field(value, 'command').items(),
    ...field(value, 'args').items(),
    ...variables.map((variable) => field(variable, 'value')),
  ];
  for (const text of texts) {
    if (!text.isEmpty && toData(text) instanceof Bare && /^([-+]?\d+(\.\d*)?|[a-z]+)$/i.test(text.text())) {
      warn(text, `Kubernetes needs a string here and will not read ${text.text()} as one: put it in quotes`);
    }
  }
}

/** What the user gave in place of the image's ENTRYPOINT. */
function missingCommand(container: Container, { commands }: Request): string[] {
  const { name, value } = container;
  const [program] = commandOf(container);
  if (program !== undefined) {
    const base = posix.basename(program);
    if (base === 'epitaph' || base === 'kubexit') {
      field(value, 'command').refuse(
        `${name} already runs under ${base}: take that out of its command, or give --skip ${name}`,
      );
    }
    return [];
  }
  const given = commands.get(name);
  if (given) return given.map(escapeReferences);
  // A container that has a command ignores the image's CMD as well.
  const needed = field(value, 'args').items().length > 0 ? 'ENTRYPOINT' : 'ENTRYPOINT and CMD';
  return value.refuse(
    `${name} has no command, and its image's ${needed} cannot be known from here: add command:, or give --command '${name}=PROGRAM ARG...'`,
  );
}

function refuseTakenPaths({ name, value }: Container, graveyard: string): void {
  const isWithin = (path: string, directory: string): boolean => !posix.relative(directory, path).startsWith('..');
  for (const mount of field(value, 'volumeMounts').items()) {
    const path = posix.resolve('/', field(mount, 'mountPath').text());
    if (isWithin(path, EXECUTABLE_DIRECTORY))
      mount.refuse(`the executable goes in ${EXECUTABLE_DIRECTORY}: mount this elsewhere`);
    if (isWithin(path, graveyard)) {
      mount.refuse(
        `the graveyard goes in ${graveyard}: remove this mount, or set EPITAPH_GRAVEYARD in the env of ${name} to a free path`,
      );
    }
  }
}
