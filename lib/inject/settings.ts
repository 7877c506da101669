// The settings of `inject`, which apply to a whole pod or compose project, and its options for reading images.
import { type Option, OPTIONS } from '../config/options.js';
import { UsageError } from '../log/errors.js';
import { BadValue, type Environment, isName, splitLines, splitList } from '../values/basic.js';
import { splitWords } from '../values/words.js';
import type { ImageResolver } from './images/registry.js';

const PULL_POLICIES = ['Always', 'IfNotPresent', 'Never'];
const DELIVERIES = ['copy', 'image-volume'];

const single = (placeholder: string, parse: (text: string) => string, help: string): Option<string> => ({
  shape: 'single',
  placeholder,
  parse,
  help,
});

/** Each setting is a flag, an annotation on a pod template, and a top-level x-epitaph key of a compose file. */
export const SETTINGS = {
  image: single('IMAGE', parseImage, 'The epitaph image, from which containers get the executable.'),
  'image-pull-policy': single('POLICY', oneOf(PULL_POLICIES), PULL_POLICIES.join(', ')),
  delivery: single('HOW', oneOf(DELIVERIES), 'copy, by an init container (the default), or image-volume.'),
  executable: single('PATH', parseExecutable, "Where the containers' own images hold epitaph. Needs no --image."),
  keystones: OPTIONS.keystones,
  sidecars: OPTIONS.sidecars,
  'sidecars-first': single('', oneOf(['true', 'false']), "Start the sidecars before the pod's own init containers."),
  skip: { ...OPTIONS.sidecars, help: 'Containers to leave as they are.' },
  preset: OPTIONS.preset,
  'release-on': {
    ...OPTIONS['release-on'],
    help: 'In place of what the restart policy implies. Give never if the work does not end.',
  },
  'hold-timeout': { ...OPTIONS['hold-timeout'], help: 'In place of what the grace period implies.' },
  'birth-timeout': { ...OPTIONS['birth-timeout'], help: "In place of what the sidecars' probes imply." },
} as const satisfies Record<string, Option>;

export type SettingName = keyof typeof SETTINGS;
export const SETTING_NAMES = Object.keys(SETTINGS) as SettingName[];

/** The validated items of each setting, as the user spelt them. A setting that was not given has no items. */
export type InjectSettings = Record<SettingName, string[]> & { commands: ReadonlyMap<string, string[]> };

export function noSettings(): InjectSettings {
  const empty = Object.fromEntries(SETTING_NAMES.map((name) => [name, [] as string[]]));
  return { ...(empty as Record<SettingName, string[]>), commands: new Map() };
}

/**
 * Merges two sources of settings. The narrower source wins, and a flag wins over a file of the same scope. So a pod's
 * annotation wins over a flag, which applies to every pod, and a flag wins over the top-level x-epitaph of a compose
 * file.
 */
export function overlay(loser: InjectSettings, winner: Partial<InjectSettings>): InjectSettings {
  // `delivery` and `executable` are alternatives, so each one clears the other.
  return {
    ...loser,
    ...(winner.delivery && { executable: [] }),
    ...(winner.executable && { delivery: [] }),
    ...winner,
  };
}

export function isSettingName(text: string): text is SettingName {
  return Object.hasOwn(SETTINGS, text);
}

/** Splits the text into the option's items. Throws a `BadValue` if an item is invalid. */
export function parseItems({ shape, parse, split = splitList }: Option, text: string): string[] {
  const items = { single: [text.trim()], list: split(text), lines: splitLines(text) }[shape];
  for (const item of items) parse(item, {});
  return items;
}

export function parseCommandFlag(text: string): [container: string, command: string[]] {
  const [, name = '', command = ''] = /^([^=]*)=(.*)$/s.exec(text) ?? [];
  if (!isName(name)) throw new BadValue('CONTAINER=COMMAND');
  return [name, parseWords(command)];
}

export function parseWords(command: string): string[] {
  const words = splitWords(command);
  if (!words[0]) throw new BadValue('a command');
  return words;
}

function parseImage(text: string): string {
  if (!/^[!-~]+$/.test(text)) throw new BadValue('an image such as registry.example/epitaph:1');
  return text;
}

function parseExecutable(text: string): string {
  if (!/^\/\P{Cc}*[^/]$/u.test(text)) throw new BadValue('an absolute path such as /usr/local/bin/epitaph');
  return text;
}

function oneOf(words: readonly string[]): (text: string) => string {
  return (text) => {
    if (!words.includes(text)) throw new BadValue(`one of ${words.join(', ')}`);
    return text;
  };
}

/** The options of `inject` or the webhook, from the command line or from the config of a kustomize function. */
export interface InjectOptions {
  settings: InjectSettings;
  resolveImages: boolean;
  pin: boolean;
  mirrors: string[];
}

/** How to read images from registries. Without an `ImageLookup`, nothing touches the network. */
export interface ImageLookup {
  resolve: ImageResolver;
  /** Whether to write the digest that was read into the manifest. */
  pin: boolean;
  /**
   * The webhook sets this. It looks the image up again for each new pod, so pinning does not keep pods on an old image.
   */
  isForOnePod?: true;
}

export function checkOptions({ settings, resolveImages, pin, mirrors }: InjectOptions): void {
  if (settings.sidecars.length > 0 && settings.keystones.length === 0) {
    throw new UsageError('--sidecars needs --keystones as well, to say whom the sidecars serve');
  }
  if (settings.executable.length > 0 && settings.delivery.length > 0) {
    throw new UsageError(
      '--executable is for images that hold the file, so --delivery has nothing to do: give one of them',
    );
  }
  if (!resolveImages && (!pin || mirrors.length > 0)) {
    throw new UsageError(
      `${pin ? '--registry-mirror' : '--no-pin'} has no effect alone: give --resolve-images as well`,
    );
  }
}

export async function openImageLookup(options: InjectOptions, env: Environment): Promise<ImageLookup | undefined> {
  if (!options.resolveImages) return undefined;
  const { createResolver } = await import('./images/registry.js');
  return { resolve: createResolver({ env, mirrors: options.mirrors }), pin: options.pin };
}
