// Recognises a pod that has been injected before. A second pass leaves its wrappers as they are, and may change only
// our image.
import { isDeepStrictEqual } from 'node:util';
import { isOptionName, type OptionName } from '../../config/options.js';
import type { Edit } from '../../documents/edits.js';
import type { Field } from '../../documents/field.js';
import type { PlannedWrapper } from '../../plan/plan.js';
import { wordsOfFlags } from '../../plan/spelling.js';
import { splitList } from '../../values/basic.js';
import { deliveryOf, executableOf, findDelivery, MOUNTED_EXECUTABLE } from './delivery.js';
import { findOwnContainers } from './own-containers.js';
import type { PodRequest } from './request.js';
import type { PodUnit } from './unit.js';
import { escapeReferences } from './variables.js';
import { type Container, nameOf, wordsOf, type Workload } from './workloads.js';

/**
 * The options that a pass may have derived. They are not compared, since what they were derived from may have been
 * changed by that pass itself, or by a mesh that rewrites probes.
 */
const DERIVED: ReadonlySet<OptionName> = new Set<OptionName>([
  'keystones',
  'sidecars',
  'release-on',
  'preset',
  'ready',
  'birth-deps',
  'birth-timeout',
  'stop-signal',
  'uncaught-term',
  'on-term',
  'hold-timeout',
  'grace-period',
  'pre-stop',
  'action-timeout',
  'platform-restart',
  'restart',
  'max-restarts',
]);

/** A wrapper that stands in a container's command already. */
interface EarlierWrapper {
  executable: string;
  /** The words of each option, as the manifest has them. */
  words: ReadonlyMap<OptionName, readonly string[]>;
  keystones: string[];
  sidecars: string[];
  presets: string[];
  /** Whether the wrapper was told that the kubelet starts its container again. */
  isRetried: boolean;
  /** Whether one of its death dependencies waits for a success, and not for any end. */
  awaitsSuccess: boolean;
}

export interface EarlierPass {
  /** By the name of the container. */
  wrappers: ReadonlyMap<string, EarlierWrapper>;
  /** The name of the graveyard's volume. */
  graveyard: string;
}

/** `skip` names the containers that are to be left as they are. */
export function findEarlierPass({ wrappable }: Workload, skip: readonly string[] = []): EarlierPass | undefined {
  const wrappers = new Map<string, EarlierWrapper>();
  for (const container of wrappable) {
    const wrapper = readWrapper(container);
    if (wrapper && wasInjected(wrapper, skip.includes(container.name))) wrappers.set(container.name, wrapper);
  }
  const first = wrappable.find(({ name }) => wrappers.has(name));
  const graveyard = first && graveyardOf(first);
  return graveyard ? { wrappers, graveyard } : undefined;
}

/**
 * The first place where the pod differs from what is asked now. A second pass must not seem to have changed a wrapper.
 */
export function findConflict(
  earlier: EarlierPass,
  planned: readonly PlannedWrapper<PodUnit>[],
  workload: Workload,
  request: PodRequest,
): Field | undefined {
  if ((findDelivery(workload)?.delivery ?? 'own-image') !== deliveryOf(request)) return workload.spec.get('volumes');
  const executable = escapeReferences(executableOf(request));
  const differing = workload.wrappable.find(({ name }) => {
    const present = earlier.wrappers.get(name);
    if (!present) return false;
    const wanted = planned.find(({ unit }) => unit.name === name);
    return (
      !wanted ||
      present.executable !== executable ||
      !hasOptions(present, wanted) ||
      !hasRoleAndRetries(present, wanted)
    );
  });
  return differing?.value.get('command');
}

/** Gives our init containers and our image volume the image that is asked for now. */
export function upgradeImage(workload: Workload, { image: [image] }: PodRequest): Edit[] {
  if (!image) return [];
  // An init container of ours that has a command runs in the keystone's image.
  const containers = findOwnContainers(workload).filter((container) => container.get('command').isEmpty);
  const fields = containers.map((container) => container.get('image'));
  const delivery = findDelivery(workload);
  if (delivery?.delivery === 'image-volume') fields.push(delivery.image);
  return fields.filter((field) => field.text() !== image).map(({ path }) => ({ op: 'set', path, value: image }));
}

/** Reads only the form that we write, --OPTION=VALUE. The wrapper's own parser is slow on words that are no options. */
function readWrapper(container: Container): EarlierWrapper | undefined {
  const command = wordsOf(container);
  // Another injector may have put a launcher of its own in front of the wrapper.
  const start = command.indexOf(`--name=${container.name}`);
  const executable = command[start - 1];
  if (!executable) return undefined;
  const words = new Map<OptionName, string[]>();
  for (const word of command.slice(start)) {
    if (word === '--') break;
    const [, option = ''] = /^--([^=]+)=/.exec(word) ?? [];
    if (!isOptionName(option)) continue;
    if (!words.has(option)) words.set(option, []);
    words.get(option)?.push(word);
  }
  const itemsOf = (option: OptionName): string[] =>
    (words.get(option) ?? []).flatMap((word) => splitList(word.slice(`--${option}=`.length)));
  return {
    executable,
    words,
    keystones: itemsOf('keystones'),
    sidecars: itemsOf('sidecars'),
    presets: itemsOf('preset'),
    isRetried: itemsOf('platform-restart').some((policy) => policy !== 'no'),
    awaitsSuccess: itemsOf('death-deps').some((dependency) => dependency.includes(':succeeded')),
  };
}

/**
 * Whether an earlier pass wrote this wrapper. One that runs an executable from its own image may have been written by
 * hand, and the user tells us so by skipping its container.
 */
function wasInjected({ executable, words }: EarlierWrapper, isSkipped: boolean): boolean {
  return executable === MOUNTED_EXECUTABLE || (!isSkipped && (words.has('keystones') || words.has('platform-restart')));
}

/** Returns the name of the graveyard's volume. We append our mount, so the last match is ours and not the user's. */
function graveyardOf({ value }: Container): string | undefined {
  const names = value.get('volumeMounts').items().map(nameOf);
  return names.findLast((name) => /^graveyard(-\d+)?$/.test(name));
}

/** Whether the wrapper has the options that the user gives now, and besides them only derived ones. */
function hasOptions({ words }: EarlierWrapper, { unit: { flags } }: PlannedWrapper<PodUnit>): boolean {
  const options = new Set([...words.keys(), ...(Object.keys(flags) as OptionName[])]);
  // A pod's hold timeout means nothing to a wrapper that holds no TERM.
  if (!words.has('hold-timeout') && !words.has('on-term')) options.delete('hold-timeout');
  return [...options].every((option) => {
    const given = wordsOfFlags({ [option]: flags[option] ?? [] }).map(escapeReferences);
    return given.length > 0 ? isDeepStrictEqual(words.get(option), given) : DERIVED.has(option);
  });
}

/** Whether the wrapper has the role and the restart policy that its container has now. */
function hasRoleAndRetries(present: EarlierWrapper, { unit, settings }: PlannedWrapper<PodUnit>): boolean {
  const isRetried = (settings['platform-restart'] ?? 'no') !== 'no';
  return (
    present.keystones.includes(unit.name) === (unit.role === 'keystone') &&
    (unit.isInit || present.sidecars.includes(unit.name) === (unit.role === 'sidecar')) &&
    (unit.isSet('platform-restart') || present.isRetried === isRetried)
  );
}
