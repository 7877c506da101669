// Compose itself reads the files, so anchors, extends, include and merging mean what they mean to it.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parse } from 'yaml';
import type { Environment } from '../../config/environment.js';
import { variableOf } from '../../config/options.js';
import { interruption } from '../../io/interruption.js';
import { UsageError } from '../../log/errors.js';
import { docker } from './docker.js';
import { readServiceExtension } from './extension.js';
import { compact, hasVariable, type Model, type Project, type ServiceModel } from './model.js';

export interface ComposeInput {
  /** In the order of compose's -f. */
  files: readonly string[];
  /** Compose's other flags that say how to read them, such as --env-file. */
  flags: readonly string[];
  /** For the file `-`. */
  stdin?: string | undefined;
}

/** For an override that is thrown away after one call, and so may hold the values of variables. */
export async function loadResolved(input: ComposeInput, env: Environment): Promise<Project> {
  const resolved = await readModel(input, env);
  return { label: labelOf(input), written: resolved, resolved, restated: resolved };
}

export async function loadProject(input: ComposeInput, env: Environment): Promise<Project> {
  const label = labelOf(input);
  // A mistake in the files fails both, so the error of the plain reading comes first.
  const reading = readModel(input, env, '--no-interpolate');
  reading.catch(() => undefined);
  const resolved = await readModel(input, env);
  const written = await reading;
  const services = restate(written, label);
  if (Object.keys(services).length === 0) return { label, written, resolved, restated: resolved };
  const restated = await withFiles(async (write) => {
    const file = write('restated.json', JSON.stringify({ services }));
    return readModel({ ...input, files: [...input.files, file] }, env);
  });
  return { label, written, resolved, restated };
}

/** The arguments of `docker` up to compose's verb. */
export function scopeOf({ files, flags }: ComposeInput): string[] {
  return ['compose', ...files.map((file) => `--file=${file}`), ...flags];
}

/** Runs `docker compose config`. Throws a `UsageError` if it fails. */
export async function readConfig(input: ComposeInput, env: Environment, args: readonly string[]): Promise<Model> {
  // Its JSON leaves out the x-epitaph of a service.
  const words = [...scopeOf(input), 'config', '--format=yaml', '--no-consistency'];
  let answer = await docker([...words, ...args], env, input.stdin);
  // A profile that is not used here may name an env_file that is not here either.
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

/** An override has to suit every profile, also those that are never used together. */
function readModel(input: ComposeInput, env: Environment, ...args: string[]): Promise<Model> {
  return readConfig({ ...input, flags: [...input.flags, '--profile=*'] }, env, args);
}

function labelOf({ files }: ComposeInput): string {
  return files.map((file) => (file === '-' ? 'stdin' : file)).join(', ');
}

/** An override of all that has a variable in it and that the plan may copy. */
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

/** Lends `use` a way to write files that only this user can read, and removes them afterwards. */
export async function withFiles<Result>(
  use: (write: (name: string, text: string) => string, directory: string) => Promise<Result>,
): Promise<Result> {
  const directory = mkdtempSync(join(tmpdir(), 'epitaph-'));
  const remove = (): void => rmSync(directory, { recursive: true, force: true });
  interruption.signal.addEventListener('abort', remove);
  const write = (name: string, text: string): string => {
    writeFileSync(join(directory, name), text);
    return join(directory, name);
  };
  try {
    return await use(write, directory);
  } finally {
    remove();
  }
}
