// Splits a wrapper's command line into its own flags and the child's command.
import { Command } from 'commander';
import { didYouMean, quoted } from '../log/text.js';
import { OPTION_NAMES, type OptionName } from './options.js';

export type Flags = Partial<Record<OptionName, string[]>>;

export interface WrapArguments {
  flags: Flags;
  /** Where the command begins. The init passes the arguments from here on to the child, byte for byte. */
  commandIndex: number;
  asks?: 'help' | 'version';
  problems: string[];
}

const QUESTIONS = new Map<string, WrapArguments['asks']>([
  ['--help', 'help'],
  ['-h', 'help'],
  ['--version', 'version'],
  ['-V', 'version'],
]);

/** The flags of tini, dumb-init, wait-for-it, dockerize and wait4x, without their dashes, and what replaces each. */
const EQUIVALENTS: [names: string[], advice: string][] = [
  [['g'], 'to signal the process group, use --signal-scope group'],
  [['s', 'strict'], 'leave it out, since orphans are always reaped and --on-birth-timeout is fail by default'],
  [['c', 'single-child'], 'leave it out, since only the child is signalled unless --signal-scope says otherwise'],
  [['r', 'rewrite'], 'to rewrite a signal, use --map-signal FROM=TO'],
  [['v', 'vv', 'vvv', 'verbose'], 'to log more, use --log-level debug'],
  [['q', 'quiet'], 'to log less, use --log-level error'],
  [['t', 'timeout'], 'to limit the wait, use --birth-timeout DURATION'],
  [['wait', 'host', 'port'], 'to wait before the start, use --birth-deps HOST:PORT or --birth-deps URL'],
  [['wait-http-header'], 'put the header in the probe, as in --birth-deps URL#header=NAME:VALUE'],
  [
    ['interval', 'wait-retry-interval'],
    'leave it out, since retries slow down by themselves until the --birth-timeout',
  ],
];

/** Reads on past a mistake, since a wrapper with a bad option still has a tombstone to write and hooks to run. */
export function splitArguments(args: readonly string[]): WrapArguments {
  const flags: Flags = {};
  const problems: string[] = [];
  // A wrapper whose options are all in variables does not load commander.
  if (args[0] === '--') return { flags, commandIndex: 1, problems };
  if (!args[0]?.startsWith('-')) return { flags, commandIndex: 0, problems };

  const parser = new Command().passThroughOptions();
  for (const name of OPTION_NAMES.filter((option) => args.some((arg) => arg.startsWith(`--${option}`)))) {
    // With a required value, commander would take the next flag or the `--` for a missing one.
    parser.option(`--${name} [VALUE]`).on(`option:${name}`, (value: string | null) => {
      if (value === null)
        problems.push(`--${name} needs a value: write one that starts with a dash as --${name}=VALUE`);
      else (flags[name] ??= []).push(value);
    });
  }
  for (let unread = [...args]; ;) {
    const { operands, unknown: rest } = parser.parseOptions(unread);
    // commander takes `-` and `-5` for the command, even with no `--` before them.
    const isStray = operands[0]?.startsWith('-') && args.at(-operands.length - 1) !== '--';
    const unknown = isStray ? operands : rest;
    const [flag, next] = unknown;
    const result = { flags, commandIndex: args.length - operands.length, problems };
    if (flag === undefined) return result;
    // If commander knew -h, it would take -host for a request for help, and the wrapper would exit 0.
    const asks = QUESTIONS.get(flag);
    if (asks && problems.length === 0) return { ...result, asks };
    problems.push(unknownFlag(flag));
    const hasValue = !flag.includes('=') && !next?.startsWith('--');
    unread = unknown.slice(hasValue ? 2 : 1);
  }
}

function unknownFlag(flag: string): string {
  const [name = ''] = flag.split('=');
  const [, equivalent] = EQUIVALENTS.find(([names]) => names.includes(name.replace(/^--?/, ''))) ?? [];
  if (equivalent) return `unknown option ${quoted(name)}: ${equivalent}`;
  const known = OPTION_NAMES.map((option) => `--${option}`);
  // One letter says too little for a guess.
  const guess = name.length > 2 && didYouMean(name.replace(/^-+/, '--'), known);
  const advice = guess || ': --help lists the options.';
  return `unknown option ${quoted(name)}${advice} The command's own options go after the command`;
}
