// Our override has to be given with -f. Compose then looks for no file by itself, so we have to name those too.
import { existsSync, statSync } from 'node:fs';
import { delimiter, dirname, join, resolve } from 'node:path';
import type { Environment } from '../config/environment.js';
import { readSource } from '../documents/source.js';
import { type ComposeInput, readConfig } from '../inject/compose/load.js';
import { plain } from '../inject/compose/model.js';
import { UsageError } from '../log/errors.js';

const FILES = ['compose.yaml', 'compose.yml', 'docker-compose.yml', 'docker-compose.yaml'];
const OVERRIDES = ['compose', 'docker-compose'].flatMap((stem) => [`${stem}.override.yml`, `${stem}.override.yaml`]);
/** Compose fills these in from the environment and from its .env files. */
const QUESTION = JSON.stringify({
  name: 'question',
  services: {},
  'x-epitaph': ['${COMPOSE_FILE:-}', '${COMPOSE_PATH_SEPARATOR:-}'],
});

/** Gives the input with every file named, and readable more than once. */
export async function findFiles(
  given: ComposeInput,
  env: Environment,
  write: (name: string, text: string) => string,
): Promise<ComposeInput> {
  const directory = given.flags.findLast((flag) => flag.startsWith('--project-directory='))?.replace(/^[^=]*=/, '');
  const files = given.files.length > 0 ? given.files : await defaultFiles(given, env, directory);
  const pipe = files.find((file) => statSync(file, { throwIfNoEntry: false })?.isFIFO());
  if (pipe) throw new UsageError(`${pipe} can be read only once: give a file, or - for stdin`);
  if (given.files.length === 0 && directory === undefined)
    return { files, flags: [...given.flags, ...envFileFlags(given, files, env)] };
  if (!files.includes('-')) return { ...given, files };

  const copy = write('stdin.yaml', (await readSource('-')).text);
  const home = directory ?? dirname(files.find((file) => file !== '-') ?? '');
  return {
    files: files.map((file) => (file === '-' ? copy : file)),
    flags: [...given.flags, `--project-directory=${home}`],
  };
}

/** Compose reads the .env beside its first file. If it found that file by itself, the .env of this directory outranks that one. */
function envFileFlags({ flags }: ComposeInput, [first = '']: readonly string[], env: Environment): string[] {
  const isChosen = flags.some((flag) => flag.startsWith('--env-file=')) || env.COMPOSE_ENV_FILES;
  if (isChosen || /^(1|t|true)$/i.test(env.COMPOSE_DISABLE_ENV_FILE ?? '')) return [];
  const paths = [...new Set([resolve(dirname(first), '.env'), resolve('.env')])];
  return paths
    .filter((path) => statSync(path, { throwIfNoEntry: false })?.isFile())
    .map((path) => `--env-file=${path}`);
}

async function defaultFiles(given: ComposeInput, env: Environment, directory: string | undefined): Promise<string[]> {
  const answer = await readConfig({ ...given, files: ['-'], stdin: QUESTION }, env, []);
  const [listed, separator] = (answer['x-epitaph'] as string[]).map(plain);
  if (listed) return listed.split(separator || delimiter);
  for (let here = resolve(directory ?? '.'); ; here = dirname(here)) {
    const [file, override] = [FILES, OVERRIDES].map((names) => names.map((name) => join(here, name)).find(existsSync));
    if (file) return override ? [file, override] : [file];
    if (here === dirname(here))
      throw new UsageError('there is no compose.yaml here or in a directory above: give one with -f');
  }
}
