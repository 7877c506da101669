// Finds and reads a project's files. Compose itself parses them, so anchors, extends, include and merging keep their
// meaning.
import { existsSync, mkdtempSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { parse } from 'yaml';
import { variableOf } from '../../config/options.js';
import { readSource } from '../../documents/source.js';
import { interruption } from '../../io/signals.js';
import { UsageError } from '../../log/errors.js';
import { callersPath } from '../../process/tree/procfs.js';
import type { Environment } from '../../values/basic.js';
import { docker } from './docker.js';
import {
  compact,
  hasVariable,
  type Model,
  type Project,
  readServiceExtension,
  type ServiceModel,
  unescapeDollars,
} from './project.js';

export interface ComposeInput {
  /** The files, in the order of their -f flags. */
  files: readonly string[];
  /** Compose's other flags that affect how the files are read, such as --env-file. */
  flags: readonly string[];
  /** The content of the file `-`. */
  stdin?: string | undefined;
}

/** Reads the project for an override that is thrown away after one call, and so may hold the values of variables. */
export async function loadResolved(input: ComposeInput, env: Environment): Promise<Project> {
  const resolved = await readModel(input, env);
  return { label: labelOf(input), written: resolved, resolved, restated: resolved };
}

/** Reads the project for an override that is saved, and so must keep variables as they are written. */
export async function loadProject(input: ComposeInput, env: Environment): Promise<Project> {
  const label = labelOf(input);
  // The two readings run at once. A mistake in the files fails both, and the error of the resolved reading is the
  // clearer.
  const reading = readModel(input, env, '--no-interpolate');
  reading.catch(() => undefined);
  const resolved = await readModel(input, env);
  const written = await reading;
  const services = restate(written, label);
  if (Object.keys(services).length === 0) return { label, written, resolved, restated: resolved };
  const restated = await withTemporaryFiles(async (writeFile) => {
    const file = writeFile('restated.json', JSON.stringify({ services }));
    return readModel({ ...input, files: [...input.files, file] }, env);
  });
  return { label, written, resolved, restated };
}

/** Returns the arguments of `docker` that come before compose's verb. */
export function composePrefix({ files, flags }: ComposeInput): string[] {
  return ['compose', ...files.map((file) => `--file=${file}`), ...flags];
}

/** Runs `docker compose config`. Throws a `UsageError` if it fails. */
export async function readConfig(input: ComposeInput, env: Environment, args: readonly string[]): Promise<Model> {
  // Compose's JSON format leaves out the x-epitaph of a service.
  const words = [...composePrefix(input), 'config', '--format=yaml', '--no-consistency'];
  let answer = await docker([...words, ...args], env, input.stdin);
  // A service in an unused profile may name an env_file that does not exist on this machine.
  if (!answer.ok && /env file .* not found/.test(answer.error)) {
    const retry = await docker([...words, '--no-env-resolution', ...args], env, input.stdin);
    if (retry.ok) answer = retry;
  }
  if (answer.ok) return parse(answer.output, { uniqueKeys: false }) as Model;
  if (args.includes('--no-interpolate')) {
    throw new UsageError(
      `${labelOf(input)}: inject has to read it with its variables left as they are, and docker compose cannot (${answer.error}): write that value out, or use \`epitaph compose\``,
    );
  }
  throw new UsageError(`${labelOf(input)}: docker compose cannot read it: ${answer.error}`);
}

/** Enables all profiles, even those that are never used together, since an override has to suit each of them. */
function readModel(input: ComposeInput, env: Environment, ...args: string[]): Promise<Model> {
  return readConfig({ ...input, flags: [...input.flags, '--profile=*'] }, env, args);
}

function labelOf({ files }: ComposeInput): string {
  return files.map((file) => (file === '-' ? 'stdin' : file)).join(', ');
}

/** Builds a trial override that repeats each key which has a variable and which the planner may copy. */
function restate({ services = {} }: Model, label: string): Record<string, ServiceModel> {
  const variable = <Value>(value: Value): Value | undefined => (hasVariable(value) ? value : undefined);
  const entries = Object.entries(services).flatMap(([name, service]) => {
    const { options } = readServiceExtension(service['x-epitaph'], `${label}: ${name}`);
    const variables = [...options].map(([option, text]) => [variableOf(option), variable(text)]);
    const restated = compact<ServiceModel>({
      image: variable(service.image),
      entrypoint: variable(service.entrypoint),
      healthcheck: compact({ test: variable(service.healthcheck?.test) }),
      stop_signal: variable(service.stop_signal),
      environment: compact(Object.fromEntries(variables) as Record<string, string>),
    });
    return restated ? [[name, restated] as const] : [];
  });
  return Object.fromEntries(entries);
}

/** Calls `use` with a temporary directory that only this user can read, and removes the directory afterwards. */
export async function withTemporaryFiles<Result>(
  use: (writeFile: (name: string, text: string) => string, directory: string) => Promise<Result>,
): Promise<Result> {
  const directory = mkdtempSync(join(tmpdir(), 'epitaph-'));
  const remove = (): void => rmSync(directory, { recursive: true, force: true });
  interruption.signal.addEventListener('abort', remove);
  const writeFile = (name: string, text: string): string => {
    writeFileSync(join(directory, name), text);
    return join(directory, name);
  };
  try {
    return await use(writeFile, directory);
  } finally {
    remove();
  }
}

const DEFAULT_FILES = ['compose.yaml', 'compose.yml', 'docker-compose.yml', 'docker-compose.yaml'];
const DEFAULT_OVERRIDES = ['compose', 'docker-compose'].flatMap((stem) => [
  `${stem}.override.yml`,
  `${stem}.override.yaml`,
]);
/** A dummy project that makes compose print two of its settings, which come from the environment or from .env files. */
const SETTINGS_QUERY = JSON.stringify({
  name: 'question',
  services: {},
  'x-epitaph': ['${COMPOSE_FILE:-}', '${COMPOSE_PATH_SEPARATOR:-}'],
});

/**
 * Names every file of the project, and copies stdin so that it can be read more than once. Our override has to be
 * passed with -f, and compose then looks for no file by itself.
 */
export async function findFiles(
  given: ComposeInput,
  env: Environment,
  writeFile: (name: string, text: string) => string,
): Promise<ComposeInput> {
  const directory = given.flags.findLast((flag) => flag.startsWith('--project-directory='))?.replace(/^[^=]*=/, '');
  const files = given.files.length > 0 ? given.files : await defaultFiles(given, env, directory);
  refusePipes(files);
  if (given.files.length === 0 && directory === undefined)
    return { files, flags: [...given.flags, ...envFileFlags(given, files, env)] };
  if (!files.includes('-')) return { ...given, files };

  const copy = writeFile('stdin.yaml', (await readSource('-')).text);
  const projectDirectory = directory ?? dirname(files.find((file) => file !== '-') ?? '');
  return {
    files: files.map((file) => (file === '-' ? copy : file)),
    flags: [...given.flags, `--project-directory=${projectDirectory}`],
  };
}

/** Refuses a pipe, since compose has to read each file several times. */
export function refusePipes(files: readonly string[]): void {
  const pipe = files.find((file) => file !== '-' && statSync(callersPath(file), { throwIfNoEntry: false })?.isFIFO());
  if (pipe) throw new UsageError(`${pipe} can be read only once: give a file, or - for stdin`);
}

/**
 * Compose reads the .env beside its first file. If compose found that file by itself, it also reads the .env of the
 * working directory, which wins. These flags keep that behaviour under -f.
 */
function envFileFlags({ flags }: ComposeInput, [first = '']: readonly string[], env: Environment): string[] {
  const isChosen = flags.some((flag) => flag.startsWith('--env-file=')) || env.COMPOSE_ENV_FILES;
  if (isChosen || /^(1|t|true)$/i.test(env.COMPOSE_DISABLE_ENV_FILE ?? '')) return [];
  const paths = [...new Set([resolve(dirname(first), '.env'), resolve('.env')])];
  return paths
    .filter((path) => statSync(path, { throwIfNoEntry: false })?.isFile())
    .map((path) => `--env-file=${path}`);
}

async function defaultFiles(given: ComposeInput, env: Environment, directory: string | undefined): Promise<string[]> {
  const answer = await readConfig({ ...given, files: ['-'], stdin: SETTINGS_QUERY }, env, []);
  const [listed, separator] = (answer['x-epitaph'] as string[]).map(unescapeDollars);
  if (listed) return listed.split(separator || delimiter);
  for (let here = resolve(directory ?? '.'); ; here = dirname(here)) {
    const [file, override] = [DEFAULT_FILES, DEFAULT_OVERRIDES].map((names) =>
      names.map((name) => join(here, name)).find(existsSync),
    );
    if (file) return override ? [file, override] : [file];
    if (here === dirname(here))
      throw new UsageError('there is no compose.yaml here or in a directory above: give one with -f');
  }
}
