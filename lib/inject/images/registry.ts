import type { Environment } from '../../config/environment.js';
import { withDeadline } from '../../io/deadline.js';
import { UsageError } from '../../log/errors.js';
import { printable } from '../../log/text.js';
import { RegistryClient } from './client.js';
import { parseMirror } from './endpoints.js';
import type { ImageConfig } from './formats.js';
import { ImageReader } from './image-reader.js';
import { commonConfig, type Platform } from './platforms.js';
import { parseReference } from './reference.js';

export type { Healthcheck, ImageConfig } from './formats.js';
export type { Platform } from './platforms.js';

const TIMEOUT_MS = 60_000;
const CACHE_BYTES = 32 * 1024 * 1024;

export interface ResolvedImage {
  /** The reference as it was written, with the digest that was read. */
  pinned: string;
  config: ImageConfig;
}

/** Rejects with a `Failure` of one line. */
export type ImageResolver = (reference: string, platform: Platform, signal?: AbortSignal) => Promise<ResolvedImage>;

export interface ResolverOptions {
  /** The user's: it names the Docker config, its helpers, the proxy and the authorities. */
  env: Environment;
  /** Each is `URL`, for Docker Hub, or `REGISTRY=URL`. */
  mirrors: readonly string[];
  cacheBytes?: number;
  /** For one image. */
  timeoutMs?: number;
}

/** An image is looked up once, even if that fails. Throws a `UsageError` if a mirror is badly written. */
export function createResolver(options: ResolverOptions): ImageResolver {
  const mirrors = options.mirrors.map(parseMirror);
  const reader = new ImageReader(new RegistryClient(options.env), mirrors, options.cacheBytes ?? CACHE_BYTES);
  // A registry that is down would otherwise hold up each of a hundred workloads in turn.
  const failures = new Map<string, string>();

  return async (text, platform, abort) => {
    const reference = parseReference(text);
    const refuse = (cause: string): never => {
      throw new UsageError(printable(`cannot read the image ${text}: ${cause}`));
    };
    const key = `${text} ${platform.os} ${platform.architecture}`;
    const earlier = failures.get(key);
    if (earlier) refuse(earlier);

    const result = await withDeadline(options.timeoutMs ?? TIMEOUT_MS, abort, async (signal) => {
      const { digest, builds } = await reader.read(reference, platform, signal);
      return { pinned: reference.digest ? text : `${text}@${digest}`, config: commonConfig(builds, platform) };
    });
    if (result.ok) return result.value;
    if (!abort?.aborted) failures.set(key, result.error);
    return refuse(result.error);
  };
}
