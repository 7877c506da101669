import { runCompose } from '../compose/compose.js';
import { SETTING_NAMES } from '../inject/settings.js';
import { UsageError } from '../log/errors.js';
import type { Host } from '../process/host.js';
import { createCommand, parseCommand } from './command.js';
import { addSettings } from './inject-options.js';

export const handlesSignals = true;

/** The flags that docker compose takes before its verb, apart from -f. */
const COMPOSE_FLAGS = [
  ...['-p, --project-name <NAME>', '--profile <NAME>', '--env-file <FILE>', '--project-directory <DIR>'],
  ...['--ansi <WHEN>', '--progress <HOW>', '--parallel <N>', '--insecure-registry <HOST>'],
  ...['--compatibility', '--all-resources', '--dry-run', '--verbose', '--no-ansi'],
];

export async function run(host: Host): Promise<number> {
  const command = createCommand(
    'compose',
    'Runs docker compose with the keystones, sidecars and options that the flags and the x-epitaph keys give.\n' +
      "For a job, `up` and `run` exit with the keystones' result, and stop what they started.",
    'epitaph compose --keystones tests --sidecars db up\n  epitaph compose run --rm tests',
  )
    .argument('<VERB>', 'up, run, or any other command of docker compose')
    .argument('[ARG...]', 'what that command takes')
    .passThroughOptions();
  const settings = addSettings(
    command,
    SETTING_NAMES.filter((name) => name !== 'delivery' && name !== 'sidecars-first'),
  );
  const files: string[] = [];
  const flags: string[] = [];
  command.optionsGroup('Passed on to docker compose:').option('-f, --file <FILE>', '', (file) => files.push(file));
  for (const flag of COMPOSE_FLAGS) {
    const [name = ''] = /--\S+/.exec(flag) ?? [];
    command.option(flag, '', (value: string) => flags.push(flag.includes('<') ? `${name}=${value}` : name));
  }
  if (!(await parseCommand(command, host))) return 0;
  const [verb = '', ...args] = command.args;
  // What follows the service of `run` or `exec` is a command, with flags of its own.
  const late = verb === 'up' && args.find((word) => /^--(keystones|sidecars)(=|$)/.test(word));
  if (late) throw new UsageError(`${late.split('=')[0]} is epitaph's flag: put it before ${verb}`);
  return runCompose({ files, flags }, verb, args, settings, host);
}
