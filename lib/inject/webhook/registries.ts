// Loaded only with --resolve-images, since it brings in the registry client.
import { errorMessage, UsageError } from '../../log/errors.js';
import type { Environment } from '../../values/basic.js';
import { readDockerConfig } from '../images/logins.js';
import { createResolver } from '../images/registry.js';
import type { ImageLookup, InjectOptions } from '../settings.js';

const CACHE_BYTES = 8 * 1024 * 1024;

interface RegistryLimits {
  allowedRegistries: readonly string[];
  tagTtlMs: number;
}

/** The look-ups have limits, since anyone who may create a pod chooses the images, and the server runs for months. */
export async function openRegistries(
  { mirrors, pin }: InjectOptions,
  limits: RegistryLimits,
  env: Environment,
): Promise<ImageLookup> {
  // The Docker config is read for each login. Checking it now lets a mistake stop our rollout, and not other people's
  // pods.
  await readDockerConfig(env).catch((error: unknown) => {
    throw new UsageError(errorMessage(error));
  });
  return { resolve: createResolver({ env, mirrors, ...limits, cacheBytes: CACHE_BYTES }), pin, isForOnePod: true };
}
