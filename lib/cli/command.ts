import { Command, CommanderError } from 'commander';
import type { Flags } from '../config/arguments.js';
import { type Option, type OptionName, OPTIONS, variableOf } from '../config/options.js';
import { readValue, type Reading, readSettings } from '../config/settings.js';
import { Layout } from '../graveyard/format/layout.js';
import { UsageError } from '../log/errors.js';
import { print } from '../log/output.js';
import type { Host } from '../process/host.js';
import { type Environment, splitList } from '../values/basic.js';

export const LOG_OPTIONS = ['log-level', 'log-format'] as const;

/** A subcommand's parser. Add its options and arguments, then give it to `parseCommand`. */
export function createCommand(name: string, description: string, example: string): Command {
  return new Command(`epitaph ${name}`).description(description).addHelpText('after', `\nExample:\n  ${example}`);
}

/** False if help was asked for, and has been printed. Throws a `UsageError` on misuse. */
export async function parseCommand(command: Command, host: Pick<Host, 'args'>): Promise<boolean> {
  let help = '';
  // Commander would otherwise touch process.stdout, and exit 1 on misuse.
  command.exitOverride().configureOutput({
    writeOut: (text) => (help += text),
    writeErr: () => undefined,
    getOutHelpWidth: () => 100,
    getOutHasColors: () => false,
  });
  try {
    command.parse(host.args.slice(1), { from: 'user' });
    return true;
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    if (error.exitCode !== 0) {
      const cause = error.message.replace(/^error: /, '').replace(/\n/g, ' ');
      throw new UsageError(`${cause.replace(/\.$/, '')}: see ${command.name()} --help`);
    }
    await print(help);
    return false;
  }
}

/** Adds wrap options to a subcommand. The returned function gives what the user set, once the command is parsed. */
export function addWrapOptions(command: Command, ...names: OptionName[]): () => Flags {
  const flags: Flags = {};
  for (const name of names) {
    const { placeholder, help }: Option = OPTIONS[name];
    command.option(`--${name} <${placeholder}>`, `${help} [${variableOf(name)}]`, (text: string) =>
      (flags[name] ??= []).push(text),
    );
  }
  return () => flags;
}

/** Reads arguments that may each be a list. There must be at least one item. */
export function readList<Value>(source: string, texts: string[], parse: (text: string) => Value): Value[] {
  const items = texts.flatMap(splitList);
  return (items.length > 0 ? items : ['']).map((text) => readValue(source, text, parse));
}

/** Reads only these wrap options, from the flags and the environment. Throws a `UsageError` on a bad value. */
export function readWrapOptions(flags: Flags, env: Environment, names: readonly OptionName[]): Reading {
  const reading = readSettings(flags, env, names);
  const [problem] = reading.problems;
  if (problem) throw new UsageError(problem.message);
  return reading;
}

const GRAVEYARD_OPTIONS = ['graveyard', 'run-id'] as const;

/** Adds `--graveyard` and `--run-id`. The returned function gives the graveyard, once the command is parsed. */
export function addGraveyardOptions(command: Command, env: Environment): () => Promise<Layout> {
  const flags = addWrapOptions(command, ...GRAVEYARD_OPTIONS);
  return async () => {
    const { settings, sources } = readWrapOptions(flags(), env, GRAVEYARD_OPTIONS);
    const layout = new Layout(settings.graveyard, settings['run-id']);
    const isChosen = Object.keys(sources).length > 0;
    if (isChosen || layout.names().length > 0) return layout;
    const group = await (await import('../graveyard/entry-point.js')).findGroup(env);
    return group === undefined ? layout : new Layout(group, undefined);
  };
}
