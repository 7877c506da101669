// Compose itself reads the files, so anchors, extends, include and merging mean what they mean to it.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Environment } from '../../config/environment.js';
import { variableOf } from '../../config/options.js';
import { interruption } from '../../io/interruption.js';
import { UsageError } from '../../log/errors.js';
import { type Answer, docker } from './docker.js';
import { readServiceExtension } from './extension.js';
import { compact, hasVariable, type Model, type Project, type ServiceModel } from './model.js';

export interface ComposeInput {
  /** In the order of compose's -f. */
  files: readonly string[];
  envFiles: readonly string[];
  /** For the file `-`. */
  stdin?: string | undefined;
}

export async function loadProject(input: ComposeInput, env: Environment): Promise<Project> {
  const label = input.files.map((file) => (file === '-' ? 'stdin' : file)).join(', ');
  const config = async (files: readonly string[], ...flags: string[]): Promise<Model> => {
    const scope = [...files.map((file) => `--file=${file}`), ...input.envFiles.map((file) => `--env-file=${file}`)];
    // The override has to suit every profile, and profiles that are never used together need not agree.
    const args = ['compose', ...scope, '--profile=*', 'config', '--format=json', '--no-consistency', ...flags];
    let answer: Answer = await docker(args, env, input.stdin);
    // A profile that is not used here may name an env_file that is not here either.
    if (!answer.ok && /env file .* not found/.test(answer.error)) {
      const retry = await docker([...args, '--no-env-resolution'], env, input.stdin);
      if (retry.ok) answer = retry;
    }
    if (answer.ok) return JSON.parse(answer.output) as Model;
    if (/unknown (flag|shorthand|command)|not a docker command/.test(answer.error)) {
      throw new UsageError('`docker compose` is missing or too old: install Docker Compose 2.27 or later');
    }
    if (flags.includes('--no-interpolate')) {
      throw new UsageError(
        `${label}: inject has to read it with its variables left as they are, and docker compose cannot (${answer.error}): write that value out`,
      );
    }
    throw new UsageError(`${label}: docker compose cannot read it: ${answer.error}`);
  };

  // A mistake in the files fails both, so the error of the plain reading comes first.
  const reading = config(input.files, '--no-interpolate');
  reading.catch(() => undefined);
  const resolved = await config(input.files);
  const written = await reading;
  const services = restate(written, label);
  if (Object.keys(services).length === 0) return { label, written, resolved, restated: resolved };
  const restated = await withFile(JSON.stringify({ services }), (file) => config([...input.files, file]));
  return { label, written, resolved, restated };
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

async function withFile<Result>(text: string, use: (file: string) => Promise<Result>): Promise<Result> {
  const directory = mkdtempSync(join(tmpdir(), 'epitaph-'));
  const remove = (): void => rmSync(directory, { recursive: true, force: true });
  interruption.signal.addEventListener('abort', remove);
  try {
    const file = join(directory, 'restated.json');
    writeFileSync(file, text);
    return await use(file);
  } finally {
    remove();
  }
}
