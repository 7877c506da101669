import { type Option, OPTIONS } from '../../config/options.js';
import { badValue } from '../../config/settings.js';
import { splitWords } from '../../config/words.js';
import { BadValue, isName, splitList } from '../../config/values.js';
import { type Entry, type Value } from '../../documents/value.js';
import { suggestOneOf } from '../../log/suggest.js';
import { quoted } from '../../log/text.js';
import { field, type Warn, type Workload } from './workloads.js';

const PREFIX = 'epitaph/';
const COMMAND_PREFIX = 'command.';
const PULL_POLICIES = ['Always', 'IfNotPresent', 'Never'];

const single = { shape: 'single', parse: (text: string) => text } as const;

/** Each is a flag, and an annotation on the pod template. */
export const SETTINGS = {
  image: { ...single, placeholder: 'IMAGE', parse: parseImage, help: 'The epitaph image, for the init container.' },
  'image-pull-policy': { ...single, placeholder: 'POLICY', parse: parsePullPolicy, help: PULL_POLICIES.join(', ') },
  keystones: OPTIONS.keystones,
  sidecars: OPTIONS.sidecars,
  skip: { ...OPTIONS.sidecars, help: 'Containers to leave as they are.' },
  preset: OPTIONS.preset,
  'release-on': { ...OPTIONS['release-on'], help: 'In place of what restartPolicy implies.' },
  'hold-timeout': { ...OPTIONS['hold-timeout'], help: 'In place of what terminationGracePeriodSeconds implies.' },
  'birth-timeout': { ...OPTIONS['birth-timeout'], help: "In place of what the sidecars' startup probes imply." },
} as const satisfies Record<string, Option>;

export type SettingName = keyof typeof SETTINGS;
export const SETTING_NAMES = Object.keys(SETTINGS) as SettingName[];

/** The checked items of each setting, as text. One that was not given has none. */
export type InjectFlags = Record<SettingName, string[]> & { commands: ReadonlyMap<string, string[]> };

export interface Request extends InjectFlags {
  /** The annotation that gave a setting, or else the pod's containers. */
  whereIs(setting: SettingName): Value;
}

/** What is asked of a workload. Nothing, unless it is annotated or holds one of `--keystones`. */
export function requestFor(workload: Workload, flags: InjectFlags, warn: Warn): Request | undefined {
  const annotations = ourAnnotations(workload.template);
  if (annotations.length === 0) {
    const [misplaced] = workload.owners.flatMap(ourAnnotations);
    misplaced?.key.refuse(`${misplaced.name} has no effect here: move it to the annotations of the pod template`);
  }
  const { annotated, commands } = readAnnotations(annotations, workload);
  const whereIs = (setting: SettingName): Value =>
    annotations.find(({ name }) => name === PREFIX + setting)?.value ?? field(workload.spec, 'containers');

  const has = (names: string[]): boolean => workload.containers.some(({ name }) => names.includes(name));
  if (!annotated.keystones?.length && (annotated.keystones || !has(flags.keystones))) {
    if (annotated.sidecars?.length)
      whereIs('sidecars').refuse(`add ${PREFIX}keystones, to say whom the sidecars serve`);
    if (!annotated.keystones && (annotations.length > 0 || has(flags.sidecars))) {
      warn(whereIs('keystones'), `${workload.title} has no keystone and is left as it is: add ${PREFIX}keystones`);
    }
    return undefined;
  }
  // The sidecars on the command line serve the keystones on the command line.
  const roles = annotated.keystones ? { sidecars: [] } : {};
  return { ...flags, ...roles, ...annotated, commands: new Map([...flags.commands, ...commands]), whereIs };
}

/** Throws a `BadValue`. */
export function parseSetting(name: SettingName, text: string): string[] {
  const { shape, parse }: Option = SETTINGS[name];
  const items = shape === 'list' ? splitList(text) : [text.trim()];
  for (const item of items) parse(item, {});
  return items;
}

export function parseCommandFlag(text: string): [container: string, command: string[]] {
  const [, name = '', command = ''] = /^([^=]*)=(.*)$/s.exec(text) ?? [];
  if (!isName(name)) throw new BadValue('CONTAINER=COMMAND');
  return [name, parseWords(command)];
}

function ourAnnotations(object: Value): Entry[] {
  const annotations = field(object, 'metadata', 'annotations');
  return [...annotations.allEntries().values()]
    .filter(({ name }) => name.startsWith(PREFIX))
    .map((entry) => ({ ...entry, value: field(annotations, entry.name) }));
}

function readAnnotations(
  annotations: Entry[],
  { containers }: Workload,
): { annotated: Partial<Record<SettingName, string[]>>; commands: Map<string, string[]> } {
  const annotated: Partial<Record<SettingName, string[]>> = {};
  const commands = new Map<string, string[]>();
  const known = [...SETTING_NAMES, ...containers.map(({ name }) => COMMAND_PREFIX + name)].map((name) => PREFIX + name);
  for (const { name, key, value } of annotations) {
    if (!known.includes(name)) key.refuse(`unknown annotation ${quoted(name)}${suggestOneOf(name, known)}`);
    if (value.isList) value.refuse(`${name} must be text, as every annotation is: write a list as "a,b"`);
    const text = value.optionalText() ?? '';
    const setting = SETTING_NAMES.find((candidate) => PREFIX + candidate === name);
    try {
      if (!setting) commands.set(name.slice(PREFIX.length + COMMAND_PREFIX.length), parseWords(text));
      else if (text !== '' || SETTINGS[setting].shape === 'list') annotated[setting] = parseSetting(setting, text);
    } catch (error) {
      if (!(error instanceof BadValue)) throw error;
      value.refuse(badValue(name, text, error.message));
    }
  }
  return { annotated, commands };
}

function parseWords(command: string): string[] {
  const words = splitWords(command);
  if (!words[0]) throw new BadValue('a command');
  return words;
}

function parseImage(text: string): string {
  if (!/^[!-~]+$/.test(text)) throw new BadValue('an image such as registry.example/epitaph:1');
  return text;
}

function parsePullPolicy(text: string): string {
  if (!PULL_POLICIES.includes(text)) throw new BadValue(`one of ${PULL_POLICIES.join(', ')}`);
  return text;
}
