import { Command } from 'commander';
import manifest from '../../package.json' with { type: 'json' };
import { defaultOf, type Option, OPTIONS, optionsByGroup } from '../config/options.js';
import { print } from '../log/output.js';
import { PROBE_USAGES } from '../probes/schemes.js';
import { SUBCOMMANDS } from './subcommands.js';

const DESCRIPTION = `Runs a command: starts it when the things that it needs are ready, and stops it when it is no longer needed.

Examples:
  # Be the init of a container: forward signals and reap orphans.
  epitaph -- ./server

  # Start once the database takes queries.
  epitaph --birth-deps postgres://db -- ./migrate

  # A job waits for its proxy, and the proxy is stopped when the job has ended.
  epitaph --name proxy --ready localhost:8080 --death-deps job -- nginx -g 'daemon off;'
  epitaph --name job --birth-deps proxy -- ./run-job`;

const AFTERWORD = `
Every option is also a variable: --death-deps is EPITAPH_DEATH_DEPS.

A dependency is NAME[:started|ready|exited|succeeded|failed], or a probe.
A probe is ${PROBE_USAGES.slice(0, 6).join(', ')},
  ${PROBE_USAGES.slice(6).join(', ')}.
An action is exec:COMMAND, signal:NAME, sleep:DURATION, restart or http(s)://URL.
A URL takes settings after a #, joined by &: header=NAME:VALUE, header-file=NAME:PATH, status=200-299, body=TEXT,
  follow, h2c, ca-file=PATH, insecure, and in an action method=NAME.
`;

export async function answer(question: 'help' | 'version'): Promise<number> {
  await print(question === 'version' ? `epitaph ${manifest.version}\n` : helpText());
  return 0;
}

function helpText(): string {
  const command = new Command('epitaph')
    .usage('[OPTIONS] [--] COMMAND [ARG...]\n       epitaph SUBCOMMAND [--help]')
    .description(DESCRIPTION)
    .configureOutput({ getOutHelpWidth: () => 120, getOutHasColors: () => false })
    .configureHelp({ subcommandTerm: (subcommand) => subcommand.name() })
    .helpCommand(false);
  for (const [heading, names] of optionsByGroup()) {
    command.optionsGroup(`${heading}:`);
    for (const name of names) {
      const option: Option = OPTIONS[name];
      const fallback = defaultOf(option);
      command.option(
        `--${name} <${option.placeholder}>`,
        fallback ? `${option.help} Default: ${fallback}.` : option.help,
      );
    }
  }
  command
    .optionsGroup('About epitaph:')
    .option('-V, --version', 'Print the version.')
    .helpOption('-h, --help', 'Print this.');
  for (const [name, { summary }] of SUBCOMMANDS) command.command(name).description(summary);
  return command.helpInformation() + AFTERWORD;
}
