import type { Environment } from '../../config/environment.js';
import { withDeadline } from '../../io/deadline.js';
import { UsageError } from '../../log/errors.js';
import { printable } from '../../log/text.js';
import { RegistryClient } from './client.js';
import { parseMirror } from './endpoints.js';
import type { ImageConfig } from './formats.js';
import { ImageReader } from './image-reader.js';
import { commonConfig, type Platform, refuseOtherProcessors } from './platforms.js';
import { parseReference } from './reference.js';

export type { ImageConfig } from './formats.js';
export type { Platform } from './platforms.js';

const TIMEOUT_MS = 60_000;
const CACHE_BYTES = 32 * 1024 * 1024;

export interface ResolvedImage {
  /** The reference as it was written, with the digest that was read. */
  pinned: string;
  config: ImageConfig;
}

export interface LookupOptions {
  signal?: AbortSignal;
  timeoutMs?: number;
  /** The node would ask the registry what the tag names now. So do we, if our tags expire at all. */
  isAlwaysPulled?: boolean;
}

/** Rejects with a `Failure` of one line. */
export type ImageResolver = (reference: string, platform: Platform, options?: LookupOptions) => Promise<ResolvedImage>;

export interface ResolverOptions {
  /** The user's: it names the Docker config, its helpers, the proxy and the authorities. */
  env: Environment;
  /** Each is `URL`, for Docker Hub, or `REGISTRY=URL`. */
  mirrors: readonly string[];
  /** Only these are contacted, and the token and blob hosts that they name. Without the list, any registry is. */
  allowedRegistries?: readonly string[];
  /** A tag is read again after so long, and no failure is kept. Without it an image is read once, even if that fails. */
  tagTtlMs?: number;
  cacheBytes?: number;
}

/** Throws a `UsageError` if a mirror is badly written, or not allowed. */
export function createResolver(options: ResolverOptions): ImageResolver {
  const { env, allowedRegistries, tagTtlMs = 0, cacheBytes = CACHE_BYTES } = options;
  const isForbidden = (registry: string): boolean => allowedRegistries?.includes(registry) === false;
  const mirrors = options.mirrors.map(parseMirror);
  const stranger = mirrors.map(({ registry }) => registry).find(isForbidden);
  if (stranger)
    throw new UsageError(`the mirror ${stranger} is not allowed: give --allow-registry ${stranger} as well`);
  const reader = new ImageReader(new RegistryClient(env), mirrors, cacheBytes, tagTtlMs);
  // A registry that is down would otherwise hold up each of a hundred workloads in turn.
  const failures = new Map<string, string>();

  return async (text, platform, { signal: abort, timeoutMs = TIMEOUT_MS, isAlwaysPulled } = {}) => {
    const reference = parseReference(text);
    const refuse = (cause: string): never => {
      throw new UsageError(printable(`cannot read the image ${text}: ${cause}`));
    };
    if (isForbidden(reference.registry)) refuse(`the webhook's --allow-registry does not list ${reference.registry}`);
    const key = `${text} ${platform.os} ${platform.architecture}`;
    const earlier = failures.get(key);
    if (earlier) refuse(earlier);
    if (isAlwaysPulled && tagTtlMs > 0) reader.forgetTag(reference);

    const result = await withDeadline(timeoutMs, abort, async (signal) => {
      refuseOtherProcessors(platform);
      const { digest, builds } = await reader.read(reference, platform, signal);
      return { pinned: reference.digest ? text : `${text}@${digest}`, config: commonConfig(builds, platform) };
    });
    if (result.ok) return result.value;
    if (tagTtlMs === 0 && !abort?.aborted) failures.set(key, result.error);
    return refuse(result.error);
  };
}
