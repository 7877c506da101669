import { Command } from 'commander';
import manifest from '../../package.json' with { type: 'json' };
import { defaultOf, type Option, OPTION_NAMES, OPTIONS } from '../config/options.js';
import { print } from '../log/output.js';
import { SUBCOMMANDS } from './subcommands.js';

const AFTERWORD = `
Every option is also a variable: --death-deps is EPITAPH_DEATH_DEPS.
A dependency is NAME[:started|ready|exited|succeeded|failed], or a probe: tcp://HOST:PORT, unix:///PATH,
http(s)://URL, file:///PATH or k8s://CONTAINER[:CONDITION]. An action is exec:COMMAND, signal:NAME or a URL.

Example:
  epitaph --name proxy --ready tcp://localhost:8080 --death-deps job -- nginx -g 'daemon off;'
  epitaph --name job --birth-deps proxy -- ./run-job
`;

export async function answer(question: 'help' | 'version'): Promise<number> {
  await print(question === 'version' ? `epitaph ${manifest.version}\n` : helpText());
  return 0;
}

function helpText(): string {
  const command = new Command('epitaph')
    .usage('[OPTIONS] [--] COMMAND [ARG...]\n       epitaph SUBCOMMAND [--help]')
    .description('Runs a command: starts it when what it needs is ready, and stops it when what it serves has ended.')
    .configureOutput({ getOutHelpWidth: () => 120, getOutHasColors: () => false })
    .configureHelp({ subcommandTerm: (subcommand) => subcommand.name() })
    .helpCommand(false);
  for (const name of OPTION_NAMES) {
    const option: Option = OPTIONS[name];
    const fallback = defaultOf(option);
    command.option(
      `--${name} <${option.placeholder}>`,
      fallback ? `${option.help} Default: ${fallback}.` : option.help,
    );
  }
  command.option('-V, --version', 'Print the version.').helpOption('-h, --help', 'Print this.');
  for (const [name, { summary }] of SUBCOMMANDS) command.command(name).description(summary);
  return command.helpInformation() + AFTERWORD;
}
