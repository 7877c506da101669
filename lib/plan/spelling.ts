// Settings become text only here, on their way into a file.
import type { Flags } from '../config/arguments.js';
import { type Option, type OptionName, OPTIONS } from '../config/options.js';
import { signalName } from '../values/signals.js';
import type { Derived } from './unit.js';

type Item = string | number | { text: string };

export function flagsOf(derived: Derived): Flags {
  const entries = Object.entries(derived) as [OptionName, Item | Item[]][];
  return Object.fromEntries(
    entries.map(([option, value]) => [option, [value].flat().map((item) => spell(option, item))]),
  );
}

/** Writes each flag as one word, --OPTION=VALUE. */
export function wordsOfFlags(flags: Flags): string[] {
  return Object.entries(flags).flatMap(([option, items]) => {
    const { shape }: Option = OPTIONS[option as OptionName];
    // A command may hold commas, so it gets a flag to itself.
    const isJoined = shape === 'list' && items.length > 0 && !items.some((item) => /^exec:/i.test(item));
    return (isJoined ? [items.join(',')] : items).map((item) => `--${option}=${item}`);
  });
}

export function spellDuration(ms: number | 'never'): string {
  return ms === 'never' ? ms : `${ms / 1000}s`;
}

function spell(option: OptionName, item: Item): string {
  if (typeof item === 'object') return item.text;
  if (typeof item === 'string') return item;
  if (option === 'stop-signal') return signalName(item);
  return OPTIONS[option].placeholder === 'DURATION' ? spellDuration(item) : String(item);
}
