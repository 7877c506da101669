// The keys of a process file, and the advice for a key that is not one of them.
import { isOptionName, OPTION_NAMES, type OptionName } from '../../config/options.js';
import type { Entry } from '../../documents/field.js';
import { didYouMean, quoted, suggestOneOf } from '../../log/text.js';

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
  'tty',
  'timestamps',
  '$schema',
];
export const PROCESS_KEYS = [
  'command',
  'env',
  'env-file',
  'cwd',
  'user',
  'stdin',
  'output',
  'tty',
  'timestamps',
  'enabled',
];
/** Keys for the user's own anchors. */
export const EXTENSION_KEY = /^x-/;

export const STOP_RULES = ['all', 'any'] as const;
export const OUTPUT_STYLES = ['prefix', 'raw', 'json'] as const;

/** The wrap options that one process cannot set, each with what to do instead. */
const SHARED_OPTIONS: Partial<Record<OptionName, string>> = {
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

export function adviceOnOption(option: OptionName): string {
  return SHARED_OPTIONS[option] ?? `write ${option}: beside command`;
}

/** The wrap options that a process takes just as a wrapper does. */
export const PROCESS_OPTIONS = OPTION_NAMES.filter(
  (option) => !SHARED_OPTIONS[option] && !PROCESS_KEYS.includes(option),
);
const KEYS_OF_A_PROCESS = [...PROCESS_KEYS, ...PROCESS_OPTIONS];

function findUnknownKey(entries: readonly Entry[], known: readonly string[]): Entry | undefined {
  return entries.find(({ name }) => !known.includes(name) && !EXTENSION_KEY.test(name));
}

/** Each row has unknown keys, with spaces between them. Most come from compose, supervisord or process-compose. */
type Advice = readonly (readonly [keys: string, advice: string])[];

const ENV: Advice = [
  ['environment', 'use env, with NAME: VALUE pairs'],
  ['env_file env_files dotenv', 'use env-file'],
];

const FOR_FILE: Advice = [
  ...ENV,
  ['services programs apps containers', 'list what to run under processes'],
  ['version name', 'remove it, since up needs none'],
  ['volumes networks secrets configs', 'remove it, since all processes share one container'],
  ['log_level log_format', 'use the flags --log-level and --log-format, or set log-level and log-format for a process'],
];

const FOR_PROCESS: Advice = [
  ...ENV,
  ['entrypoint cmd args script', 'put the program and all its arguments in command'],
  ['working_dir workingdir workdir directory', 'use cwd'],
  ['depends_on depends requires after', 'use birth-deps, as in birth-deps: [db, migrate:succeeded]'],
  ['healthcheck', 'use ready for a probe that others wait for, and health for one that is repeated'],
  ['readiness_probe readinessprobe startupprobe startsecs', 'use ready, as in ready: tcp://localhost:8080'],
  ['liveness_probe livenessprobe', 'use health, as in health: http://localhost:8080/'],
  ['autorestart availability restart_policy', 'use restart: on-failure or restart: always'],
  ['startretries', 'use max-restarts'],
  ['stop_grace_period stopwaitsecs', 'use grace-period'],
  ['stopsignal', 'use stop-signal'],
  ['shutdown', 'use stop-signal, grace-period and pre-stop'],
  ['stopasgroup killasgroup', 'use signal-scope: group'],
  ['is_tty', 'use tty: true'],
  ['ready_log_line', 'use ready: log:TEXT'],
  ['schedule cron', 'run a scheduler, such as supercronic, as a process'],
  ['stdin_open', 'use stdin: open'],
  ['group group_add uid gid', 'use user: NAME:GROUP'],
  ['priority', 'set the order with setup, sidecars or birth-deps'],
  ['autostart disabled profiles', 'use enabled: false, or name the processes to run: up FILE NAME...'],
  ['numprocs scale', 'list each copy as a process of its own'],
  [
    'stdout_logfile stderr_logfile redirect_stderr log_location logging',
    'remove it, since all output goes to that of up',
  ],
  ['image build ports expose volumes networks container_name', 'remove it, since all processes share one container'],
];

export function checkFileKeys(entries: readonly Entry[]): void {
  const unknown = findUnknownKey(entries, FILE_KEYS);
  if (unknown) refuseFileKey(unknown);
}

export function checkProcessKeys(entries: readonly Entry[]): void {
  const unknown = findUnknownKey(entries, KEYS_OF_A_PROCESS);
  if (unknown) refuseProcessKey(unknown);
}

function refuseFileKey({ name, key }: Entry): never {
  const isMisplaced = KEYS_OF_A_PROCESS.includes(name);
  const advice = adviceOn(name, FOR_FILE) ?? (isMisplaced ? 'move it under each process that it is for' : undefined);
  if (advice) return key.refuse(`unknown key ${quoted(name)}: ${advice}`);
  return key.refuse(`unknown key ${quoted(name)}${suggestOneOf(name, FILE_KEYS)} Keys of your own start with x-`);
}

function refuseProcessKey({ name, key }: Entry): never {
  if (isOptionName(name)) return key.refuse(`a process cannot set ${name}: ${SHARED_OPTIONS[name]}`);
  const advice = adviceOn(name, FOR_PROCESS) ?? (FILE_KEYS.includes(name) ? 'move it to the top of the file' : '');
  const guess = advice ? `: ${advice}` : didYouMean(name, KEYS_OF_A_PROCESS);
  const choices = `: choose from ${PROCESS_KEYS.join(', ')} and the options that epitaph --help lists`;
  return key.refuse(`unknown key ${quoted(name)}${guess || choices}`);
}

function adviceOn(name: string, table: Advice): string | undefined {
  const spelled = name.toLowerCase().replaceAll('-', '_');
  return table.find(([keys]) => keys.split(' ').includes(spelled))?.[1];
}
