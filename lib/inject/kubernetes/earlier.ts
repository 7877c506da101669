// A pod that has been injected before. Its wrappers stay as they are, and only our image may change.
import { isDeepStrictEqual } from 'node:util';
import type { Flags } from '../../config/arguments.js';
import { isOptionName, type OptionName } from '../../config/options.js';
import { splitList } from '../../config/values.js';
import type { Edit } from '../../documents/edits.js';
import type { PlannedWrapper } from '../../plan/plan.js';
import { wordsOfFlags } from '../../plan/spelling.js';
import { wordsOf } from './command.js';
import { deliveryOf, executableOf, findDelivery, MOUNTED_EXECUTABLE } from './delivery.js';
import { type Field, nameOf } from './field.js';
import type { Member } from './member.js';
import { findOwnContainers } from './own-containers.js';
import type { Request } from './request.js';
import { escapeReferences } from './variables.js';
import type { Container, Workload } from './workloads.js';

/** What these are derived from may have changed since: by the injection itself, or by a mesh that rewrites probes. */
const DERIVED: readonly OptionName[] = [
  ...(['keystones', 'sidecars', 'release-on', 'preset', 'ready', 'birth-deps', 'birth-timeout'] as const),
  ...([
    'stop-signal',
    'uncaught-term',
    'on-term',
    'hold-timeout',
    'grace-period',
    'pre-stop',
    'action-timeout',
  ] as const),
  ...(['platform-restart', 'restart', 'max-restarts'] as const),
];

export interface EarlierPass {
  /** By container. */
  flags: ReadonlyMap<string, Flags>;
  executable: string;
  graveyard: string;
}

/** A container in `skip` that runs an executable of its own may have been wrapped by hand. */
export function findEarlierPass(
  { containers, nativeSidecars }: Workload,
  skip: readonly string[] = [],
): EarlierPass | undefined {
  const wrapped = [...containers, ...nativeSidecars].flatMap((container) => {
    const words = wordsOf(container);
    // Not always first: another injector may have put a launcher of its own in front.
    const start = words.indexOf(`--name=${container.name}`);
    const executable = words[start - 1];
    const flags = executable ? flagsIn(words.slice(start)) : {};
    const isOurs =
      executable === MOUNTED_EXECUTABLE ||
      ((flags.keystones ?? flags['platform-restart']) && !skip.includes(container.name));
    return executable && isOurs ? [{ container, executable, flags }] : [];
  });
  const [first] = wrapped;
  const graveyard = first && graveyardOf(first.container);
  if (!graveyard) return undefined;
  return {
    flags: new Map(wrapped.map(({ container, flags }) => [container.name, flags])),
    executable: first.executable,
    graveyard,
  };
}

/** Where the pod differs from what is asked. A second pass changes no wrapper, and must not seem to have done so. */
export function findConflict(
  earlier: EarlierPass,
  wrappers: readonly PlannedWrapper<Member>[],
  workload: Workload,
  request: Request,
): Field | undefined {
  if ((findDelivery(workload)?.delivery ?? 'own-image') !== deliveryOf(request)) return workload.spec.get('volumes');
  const isSameFile = earlier.executable === escapeReferences(executableOf(request));
  const differing = [...workload.containers, ...workload.nativeSidecars].find(({ name }) => {
    const present = earlier.flags.get(name);
    const wrapper = wrappers.find(({ unit }) => unit.name === name);
    return present && !(isSameFile && wrapper && agrees(present, wrapper));
  });
  return differing?.value.get('command');
}

/** Gives our init containers and our image volume the image that is asked for now. */
export function upgradeImage(workload: Workload, { image: [image] }: Request): Edit[] {
  const ours = [...findOwnContainers('installer', workload), ...findOwnContainers('gate', workload)];
  const delivery = findDelivery(workload);
  const fields = [
    // One with a command runs in the keystone's image.
    ...ours.flatMap((container) => (container.get('command').isEmpty ? [container.get('image')] : [])),
    ...(delivery?.delivery === 'image-volume' ? [delivery.image] : []),
  ];
  return image
    ? fields.filter((field) => field.text() !== image).map(({ path }) => ({ op: 'set', path, value: image }))
    : [];
}

function agrees(present: Flags, { unit, settings }: PlannedWrapper<Member>): boolean {
  const given = flagsIn(wordsOfFlags(unit.flags).map(escapeReferences));
  // A pod's hold timeout means nothing to a wrapper that holds no TERM.
  if (!present['hold-timeout'] && !present['on-term']) delete given['hold-timeout'];
  const options = Object.keys({ ...present, ...given }) as OptionName[];
  const isListed = (role: 'keystones' | 'sidecars'): boolean =>
    splitList(present[role]?.join() ?? '').includes(unit.name);
  const isRetried = (policy: string | undefined): boolean => policy !== undefined && policy !== 'no';
  return (
    options.every((option) =>
      given[option] ? isDeepStrictEqual(present[option], given[option]) : DERIVED.includes(option),
    ) &&
    isListed('keystones') === (unit.role === 'keystone') &&
    (unit.isInit || isListed('sidecars') === (unit.role === 'sidecar')) &&
    (unit.isSet('platform-restart') ||
      isRetried(present['platform-restart']?.[0]) === isRetried(settings['platform-restart']))
  );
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

/** Ours comes after any of the user's that has the same name. */
function graveyardOf({ value }: Container): string | undefined {
  return value
    .get('volumeMounts')
    .items()
    .map(nameOf)
    .findLast((name) => /^graveyard(-\d+)?$/.test(name));
}
