// The x-epitaph keys of a compose file.
import { isOptionName, type Option, OPTION_NAMES, type OptionName, OPTIONS } from '../../config/options.js';
import { UsageError } from '../../log/errors.js';
import { didYouMean } from '../../log/suggest.js';
import { quoted } from '../../log/text.js';

const ROLES = ['keystone', 'sidecar', 'skip'] as const;
/** All wrappers have to agree on these. */
export const OWN_OPTIONS: readonly OptionName[] = ['name', 'graveyard', 'keystones', 'sidecars'];

export interface ServiceExtension {
  role: (typeof ROLES)[number] | undefined;
  /** Each as the text of its variable. */
  options: Map<OptionName, string>;
}

/** The items of each key. `place` begins a message. */
export function readExtension(extension: unknown, place: string): [key: string, items: string[]][] {
  if (extension === undefined || extension === null) return [];
  if (typeof extension !== 'object' || Array.isArray(extension)) {
    throw new UsageError(`${place}: x-epitaph must be KEY: VALUE pairs`);
  }
  return Object.entries(extension).map(([key, value]: [string, unknown]) => [
    key,
    [value ?? []].flat().map((item: unknown) => {
      if (typeof item === 'string' || typeof item === 'number') return String(item);
      if (typeof item === 'boolean') return item ? 'yes' : 'no';
      throw new UsageError(
        `${place}: x-epitaph: ${quoted(key)} must be text or a list of texts; put quotes round one that holds ": "`,
      );
    }),
  ]);
}

export function readServiceExtension(extension: unknown, place: string): ServiceExtension {
  const refuse = (message: string): never => {
    throw new UsageError(`${place}: x-epitaph: ${message}`);
  };
  const result: ServiceExtension = { role: undefined, options: new Map() };
  for (const [key, items] of readExtension(extension, place)) {
    if (key === 'role') {
      const word = items.join().trim().toLowerCase();
      result.role =
        ROLES.find((role) => role === word) ?? refuse(`role: bad value ${quoted(word)}: expected ${ROLES.join(', ')}`);
    } else if (!isOptionName(key)) {
      refuse(`${quoted(key)} is not an option${didYouMean(key, ['role', ...OPTION_NAMES]) || ': see epitaph --help'}`);
    } else if (OWN_OPTIONS.includes(key)) {
      refuse(`inject sets ${key} by itself: remove it${key.endsWith('s') ? `, and give a service its role` : ''}`);
    } else {
      const { shape }: Option = OPTIONS[key];
      if (shape === 'single' && items.length > 1) refuse(`${key} takes one value, not a list`);
      if (items.length > 0) result.options.set(key, items.join('\n'));
    }
  }
  return result;
}
