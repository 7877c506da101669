// Runs the user's `docker`, and asks it about compose, the engine and local images.
import { interruption } from '../../io/signals.js';
import { Limiter } from '../../io/tasks.js';
import { withDeadline } from '../../io/time.js';
import { Failure, UsageError } from '../../log/errors.js';
import { printable, redactUrls } from '../../log/text.js';
import type { Environment } from '../../values/basic.js';
import { askProgram } from '../ask-program.js';
import { type ImageConfig, parseConfig } from '../images/formats.js';
import type { ImageResolver } from '../images/registry.js';
import type { Project, Service } from './project.js';

const TIMEOUT_MS = 60_000;
const LONGEST_ERROR = 500;
const PARALLEL_INSPECTIONS = 8;

const OLDEST_COMPOSE = { major: 2, minor: 26 };
/** Volume subpaths came with version 1.45 of the API, in Docker 26. */
const SUBPATH_API = 45;

export interface Engine {
  /** Podman keeps its init at another path, and refuses a mount there. */
  isPodman: boolean;
  /** Whether the engine can mount one file out of a volume. */
  hasSubpaths: boolean;
}

type DockerResult = { ok: true; output: string } | { ok: false; error: string };

/** Throws a `UsageError` if `docker` is not on the PATH. */
export async function docker(
  args: readonly string[],
  env: Environment,
  input = '',
  abort = interruption.signal,
): Promise<DockerResult> {
  // We stop docker with TERM, which it passes on to its compose plugin.
  const result = await withDeadline(TIMEOUT_MS, abort, (signal) =>
    askProgram('docker', args, { env, input, signal, killSignal: 'SIGTERM', stderr: 'pipe' }),
  );
  if (!result.ok) {
    return { ok: false, error: result.timedOut ? `docker did not answer within ${TIMEOUT_MS / 1000}s` : result.error };
  }
  const { failed, code, stdout, stderr } = result.value;
  if (code === 'ENOENT') {
    throw new UsageError(
      'a compose file needs Docker and its compose plugin, and docker is not on the PATH: install it',
    );
  }
  if (!failed) return { ok: true, output: stdout };
  const lines = stderr.split('\n').filter((line) => line.trim() !== '' && !/level=warning|^WARN/.test(line));
  const error = lines.map((line) => line.trim()).join(' ') || `docker failed${code ? ` (${code})` : ''}`;
  return { ok: false, error: printable(redactUrls(error).slice(0, LONGEST_ERROR)) };
}

/** Throws a `UsageError` if compose is missing or too old. A build with no version number is assumed to be new. */
export async function checkCompose(env: Environment): Promise<void> {
  const answer = await docker(['compose', 'version', '--short'], env);
  const [version, major, minor] = /(\d+)\.(\d+)\S*/.exec(answer.ok ? answer.output : '') ?? [];
  const fix = `install Docker Compose ${OLDEST_COMPOSE.major}.${OLDEST_COMPOSE.minor} or later`;
  if (!answer.ok) throw new UsageError(`\`docker compose\` does not work here (${answer.error}): ${fix}`);
  if ((Number(major) - OLDEST_COMPOSE.major || Number(minor) - OLDEST_COMPOSE.minor) < 0)
    throw new UsageError(`Docker Compose ${version} is too old: ${fix}`);
}

/** An engine that does not answer is assumed to be an old Docker. If that is wrong, the set-up service fails first. */
export async function askEngine(env: Environment): Promise<Engine> {
  const answer = await docker(['version', '--format={{json .Server}}'], env);
  const text = answer.ok ? answer.output : '';
  const [, minor] = /"ApiVersion":"1\.(\d+)"/.exec(text) ?? [];
  return { isPodman: /podman/i.test(text), hasSubpaths: Number(minor) >= SUBPATH_API };
}

/** The image of each service, by the service's name. A string says why the image could not be read, and what to do. */
export type Images = ReadonlyMap<string, ImageConfig | string>;

/** Compose runs the local image if there is one, so `resolve` asks a registry only about the other images. */
export async function readImages(
  project: Project,
  services: readonly Service[],
  env: Environment,
  resolve?: ImageResolver,
): Promise<Images> {
  const referenceOf = (service: Service): string => imageNameOf(service, project);
  const local = await inspectAll(new Set(services.map(referenceOf)), env);
  const read = async (service: Service): Promise<ImageConfig | string> => {
    const found = local.get(referenceOf(service));
    if (typeof found === 'object') return found;
    if (service.resolved.build) return found ?? 'it is not built yet: run `docker compose build`';
    if (!resolve) return `${found ?? 'it is not here: run `docker compose pull`'}, or give --resolve-images`;
    const architecture = service.resolved.platform?.split('/')[1] ?? (process.arch === 'x64' ? 'amd64' : process.arch);
    try {
      return (await resolve(referenceOf(service), { architecture })).config;
    } catch (error) {
      if (error instanceof Failure) return error.message;
      throw error;
    }
  };
  return new Map(await Promise.all(services.map(async (service) => [service.name, await read(service)] as const)));
}

export function imageNameOf({ name, resolved }: Service, project: Project): string {
  return resolved.image ?? `${project.resolved.name}-${name}`;
}

/** A string says why Docker could not be asked. Undefined means that Docker does not have the image. */
type LocalImage = ImageConfig | string | undefined;

async function inspectAll(references: Iterable<string>, env: Environment): Promise<Map<string, LocalImage>> {
  const limiter = new Limiter(PARALLEL_INSPECTIONS);
  const enqueue = (reference: string): Promise<[string, LocalImage]> =>
    new Promise((resolve, reject) => {
      limiter.add(() => inspect(reference, env).then((image) => resolve([reference, image]), reject));
    });
  return new Map(await Promise.all([...references].map(enqueue)));
}

async function inspect(reference: string, env: Environment): Promise<LocalImage> {
  const answer = await docker(['image', 'inspect', '--format={{json .Config}}', '--', reference], env);
  if (!answer.ok)
    return /no such image|not known/i.test(answer.error)
      ? undefined
      : `Docker says "${answer.error}": check that Docker is running and that the image's name is right`;
  try {
    return parseConfig(Buffer.from(answer.output));
  } catch {
    throw new UsageError(`\`docker image inspect\` gave no configuration for ${reference}: check what docker is here`);
  }
}
