import type { Environment } from '../../config/environment.js';
import { Limiter } from '../../io/limiter.js';
import { Failure, UsageError } from '../../log/errors.js';
import { parseBuild } from '../images/formats.js';
import type { ImageConfig, ImageResolver } from '../images/registry.js';
import { docker } from './docker.js';
import type { Project } from './model.js';
import type { Service } from './service.js';

const AT_ONCE = 8;

export interface Image extends ImageConfig {
  /** The Dockerfile's SHELL, which runs a healthcheck that is one string. */
  shell?: string[] | undefined;
}

/** By service. A string says why the image could not be read, and what to do. */
export type Images = ReadonlyMap<string, Image | string>;

/** Compose runs the local image if there is one, so the registry is asked only for the rest. */
export async function readImages(
  project: Project,
  services: readonly Service[],
  env: Environment,
  resolve: ImageResolver | undefined,
): Promise<Images> {
  const referenceOf = (service: Service): string => imageNameOf(service, project);
  const local = await inspectAll(new Set(services.map(referenceOf)), env);
  const read = async (service: Service): Promise<Image | string> => {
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

/** Undefined if Docker does not have it. */
type LocalImage = Image | string | undefined;

async function inspectAll(references: Iterable<string>, env: Environment): Promise<Map<string, LocalImage>> {
  const limiter = new Limiter(AT_ONCE);
  const inTurn = (reference: string): Promise<[string, LocalImage]> =>
    new Promise((resolve, reject) => {
      limiter.add(() => inspect(reference, env).then((image) => resolve([reference, image]), reject));
    });
  return new Map(await Promise.all([...references].map(inTurn)));
}

async function inspect(reference: string, env: Environment): Promise<LocalImage> {
  const answer = await docker(['image', 'inspect', '--format={{json .Config}}', '--', reference], env);
  if (!answer.ok)
    return /no such image|not known/i.test(answer.error) ? undefined : `Docker says "${answer.error}": start it`;
  try {
    const config = JSON.parse(answer.output) as { Shell?: string[] } | null;
    return { ...parseBuild(Buffer.from(JSON.stringify({ config }))).config, shell: config?.Shell };
  } catch {
    throw new UsageError(`\`docker image inspect\` gave no configuration for ${reference}: check what docker is here`);
  }
}
