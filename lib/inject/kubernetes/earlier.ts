// A pod that has been injected before. Its wrappers stay as they are, and containers that came since get their own.
import { isDeepStrictEqual } from 'node:util';
import type { Flags } from '../../config/arguments.js';
import { isOptionName, type OptionName } from '../../config/options.js';
import { isSettingName } from '../settings.js';
import { wordsOf } from './command.js';
import {
  deliveryOf,
  EXECUTABLE_DIRECTORY,
  executableOf,
  findDelivery,
  MOUNTED_EXECUTABLE,
  type Volumes,
} from './delivery.js';
import { type Field, nameOf } from './field.js';
import type { Request } from './request.js';
import { escapeReferences } from './variables.js';
import type { Container, Workload } from './workloads.js';
import type { PlannedWrapper } from './wrap-options.js';

/** What these are derived from may have changed since: by the injection itself, or by a mesh that rewrites probes. */
const FROM_THE_ORIGINAL: readonly OptionName[] = [
  'ready',
  'birth-deps',
  'birth-timeout',
  'hold-timeout',
  'grace-period',
  'stop-signal',
  'pre-stop',
  'action-timeout',
  'restart',
  'max-restarts',
];

export interface EarlierPass {
  /** By container. */
  flags: ReadonlyMap<string, Flags>;
  executable: string;
  volumes: Volumes;
}

/** A container in `skip` that runs an executable of its own may have been wrapped by hand. */
export function findEarlierPass({ containers }: Workload, skip: readonly string[] = []): EarlierPass | undefined {
  const wrapped = containers.flatMap((container) => {
    const words = wordsOf(container);
    // Not always first: another injector may have put a launcher of its own in front.
    const start = words.findIndex(
      (word, index) =>
        words[index + 1] === `--name=${container.name}` &&
        (word === MOUNTED_EXECUTABLE ||
          (words[index + 2]?.startsWith('--keystones=') && !skip.includes(container.name))),
    );
    const executable = words[start];
    return executable ? [{ container, executable, flags: flagsIn(words.slice(start + 1)) }] : [];
  });
  const [first] = wrapped;
  const volumes = first && volumesOf(first.container);
  if (!volumes) return undefined;
  return {
    flags: new Map(wrapped.map(({ container, flags }) => [container.name, flags])),
    executable: first.executable,
    volumes,
  };
}

/** Where the pod differs from what is asked. A second pass changes no wrapper, and must not seem to have done so. */
export function findConflict(
  earlier: EarlierPass,
  wrappers: readonly PlannedWrapper[],
  workload: Workload,
  request: Request,
): Field | undefined {
  const { delivery, image } = findDelivery(workload, earlier.volumes);
  if (delivery !== deliveryOf(request)) return workload.spec.get('volumes');
  if (image && request.image.some((wanted) => wanted !== image.text())) return image;

  const isSameFile = earlier.executable === escapeReferences(executableOf(request));
  const differing = workload.containers.find(({ name }) => {
    const present = earlier.flags.get(name);
    const wrapper = wrappers.find(({ member }) => member.name === name);
    return present && !(isSameFile && wrapper && agrees(present, wrapper, request));
  });
  return differing?.value.get('command');
}

function agrees(present: Flags, { member, args }: PlannedWrapper, request: Request): boolean {
  const wanted = flagsIn(args);
  const isGiven = (option: OptionName): boolean =>
    option in member.givenFlags || (isSettingName(option) && request[option].length > 0);
  const mayDiffer = FROM_THE_ORIGINAL.filter((option) => !isGiven(option));
  const options = Object.keys({ ...present, ...wanted }) as OptionName[];
  return options.every((option) => mayDiffer.includes(option) || isDeepStrictEqual(present[option], wanted[option]));
}

/** We write each as --OPTION=VALUE. A wrapper's own parser would look for advice on every word that is no option. */
function flagsIn(words: readonly string[]): Flags {
  const flags: Flags = {};
  for (const word of words) {
    if (word === '--') break;
    const [, option = '', value = ''] = /^--([^=]+)=(.*)$/s.exec(word) ?? [];
    if (isOptionName(option)) (flags[option] ??= []).push(value);
  }
  return flags;
}

function volumesOf({ value }: Container): Volumes | undefined {
  const mounts = value.get('volumeMounts').items();
  const executable = mounts.find((mount) => mount.get('mountPath').text() === EXECUTABLE_DIRECTORY);
  // Ours comes after any of the user's that has the same name.
  const graveyard = mounts.map(nameOf).findLast((name) => /^graveyard(-\d+)?$/.test(name));
  return graveyard === undefined ? undefined : { executable: executable && nameOf(executable), graveyard };
}
