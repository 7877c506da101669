import { parseArgs } from 'node:util';
import { didYouMean } from '../log/suggest.js';
import { quoted } from '../log/text.js';
import { equivalentOf } from './foreign-flags.js';
import { isOptionName, OPTION_NAMES, type OptionName } from './options.js';

export type Flags = Partial<Record<OptionName, string[]>>;

export interface WrapArguments {
  flags: Flags;
  /** Where the child's command begins. */
  commandIndex: number;
  asks?: 'help' | 'version';
  problems: string[];
}

const TAKE_A_VALUE = Object.fromEntries(OPTION_NAMES.map((option) => [option, { type: 'string' } as const]));

/** Reads on past a mistake, since a wrapper with a bad option still has a tombstone to write and hooks to run. */
export function splitArguments(args: readonly string[]): WrapArguments {
  const result: WrapArguments = { flags: {}, commandIndex: 0, problems: [] };
  while (args[result.commandIndex]?.startsWith('-')) {
    const [flag = '', next] = args.slice(result.commandIndex++);
    if (flag === '--') break;
    if (flag === '--help' || flag === '-h') return { ...result, asks: 'help' };
    if (flag === '--version' || flag === '-V') return { ...result, asks: 'version' };

    const valueFollows = next !== undefined && !next.startsWith('--') && !flag.includes('=');
    if (valueFollows) result.commandIndex++;
    const pair = valueFollows ? [flag, next] : [flag];
    const [token] = parseArgs({ args: pair, options: TAKE_A_VALUE, strict: false, tokens: true }).tokens;
    if (token?.kind !== 'option' || !isOptionName(token.name)) result.problems.push(unknownFlag(flag));
    else if (token.value === undefined) result.problems.push(`${flag} needs a value`);
    else (result.flags[token.name] ??= []).push(token.value);
  }
  return result;
}

function unknownFlag(flag: string): string {
  const [name = ''] = flag.split('=');
  const equivalent = equivalentOf(name);
  if (equivalent) return `unknown option ${quoted(name)}: ${equivalent}`;
  const known = OPTION_NAMES.map((option) => `--${option}`);
  // One letter says too little for a guess.
  const guess = name.length > 2 && didYouMean(name.replace(/^-+/, '--'), known);
  const advice = guess || ': --help lists the options.';
  return `unknown option ${quoted(name)}${advice} The command's own options go after the command`;
}
