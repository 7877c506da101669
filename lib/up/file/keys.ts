import { OPTION_NAMES, type OptionName } from '../../config/options.js';
import type { Entry } from '../../documents/value.js';

export const FILE_KEYS = [
  'processes',
  'setup',
  'keystones',
  'sidecars',
  'stop-when',
  'env',
  'env-file',
  'expand',
  'output',
  '$schema',
];
export const PROCESS_KEYS = ['command', 'env', 'env-file', 'cwd', 'user', 'stdin', 'output'];
/** Keys for the user's own anchors. */
export const EXTENSION_KEY = /^x-/;

export const STOP_RULES = ['all', 'any'] as const;
export const OUTPUT_STYLES = ['prefix', 'raw', 'json'] as const;

/** The wrap options that one process cannot set, each with what to do instead. */
export const SHARED_OPTIONS: Partial<Record<OptionName, string>> = {
  name: 'its key under processes is its name',
  graveyard: 'the group has one, which up --graveyard sets',
  'run-id': 'every up is a run of its own',
  'platform-restart': 'up starts each wrapper once: to start a process again, use restart',
  linger: 'up waits for every process itself',
  replicas: 'list each copy as a process of its own',
  'one-off': 'it is for the containers of compose',
  order: 'up orders its processes by their roles',
  keystones: 'move it to the top of the file',
  sidecars: 'move it to the top of the file',
};

export const PROCESS_OPTIONS = OPTION_NAMES.filter((option) => !SHARED_OPTIONS[option]);

export function findUnknownKey(entries: readonly Entry[], known: readonly string[]): Entry | undefined {
  return entries.find(({ name }) => !known.includes(name) && !EXTENSION_KEY.test(name));
}
