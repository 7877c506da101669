import type { Environment } from '../../config/environment.js';
import { errorMessage, UsageError } from '../../log/errors.js';
import { readDockerConfig } from '../images/docker-config.js';
import { createResolver } from '../images/registry.js';
import type { ImageLookup, InjectOptions } from '../options.js';

const CACHE_BYTES = 8 * 1024 * 1024;

export interface RegistryLimits {
  allowedRegistries: readonly string[];
  tagTtlMs: number;
}

/** Anyone who may create a pod chooses the images that are looked up, and the server runs for months. */
export async function openRegistries(
  { mirrors, pin }: InjectOptions,
  limits: RegistryLimits,
  env: Environment,
): Promise<ImageLookup> {
  // It is read again for each login. A mistake in it should stop a rollout, and not the pods of others.
  await readDockerConfig(env).catch((error: unknown) => {
    throw new UsageError(errorMessage(error));
  });
  return { resolve: createResolver({ env, mirrors, ...limits, cacheBytes: CACHE_BYTES }), pin, isForOnePod: true };
}
