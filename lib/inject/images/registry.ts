import type { Environment } from '../../config/environment.js';
import { withDeadline } from '../../io/deadline.js';
import { UsageError } from '../../log/errors.js';
import { printable, quoted } from '../../log/text.js';
import { RegistryClient } from './client.js';
import { parseMirror } from './endpoints.js';
import type { ImageConfig } from './formats.js';
import { ImageReader } from './image-reader.js';
import { commonConfig, type Platform } from './platforms.js';
import { parseReference, registryOf } from './reference.js';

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
  /**
   * Each is HOST[:PORT]. An image from any other is refused unread, so only these are contacted, with their mirrors
   * and the token and blob hosts that they name. Without the list, every registry is allowed.
   */
  allowedRegistries?: readonly string[];
  /**
   * Without `tagTtlMs`, an image is looked up once and for all, even if that fails. With it, a tag is read again after
   * that time and no failure is remembered. What a digest names never changes.
   */
  cache?: { maxBytes?: number; tagTtlMs?: number };
  /** For one image. */
  timeoutMs?: number;
}

/** Throws a `UsageError` if a mirror or an allowed registry is badly written. */
export function createResolver(options: ResolverOptions): ImageResolver {
  const allowed = options.allowedRegistries?.map(parseAllowed);
  const reader = new ImageReader(new RegistryClient(options.env), options.mirrors.map(parseMirror), {
    maxBytes: options.cache?.maxBytes ?? CACHE_BYTES,
    tagTtlMs: options.cache?.tagTtlMs ?? 0,
  });
  // A registry that is down would otherwise hold up each of a hundred workloads in turn.
  const failures = options.cache?.tagTtlMs ? undefined : new Map<string, string>();

  return async (text, platform, abort) => {
    const reference = parseReference(text);
    const refuse = (cause: string): never => {
      throw new UsageError(printable(`cannot read the image ${text}: ${cause}`));
    };
    if (allowed && !allowed.includes(reference.registry)) {
      refuse(`${reference.registry} is not an allowed registry: add it with --allow-registry`);
    }
    const key = `${text} ${platform.os} ${platform.architecture}`;
    const earlier = failures?.get(key);
    if (earlier) refuse(earlier);

    const result = await withDeadline(options.timeoutMs ?? TIMEOUT_MS, abort, async (signal) => {
      const { digest, builds } = await reader.read(reference, platform, signal);
      return { pinned: reference.digest ? text : `${text}@${digest}`, config: commonConfig(builds, platform) };
    });
    if (result.ok) return result.value;
    if (!abort?.aborted) failures?.set(key, result.error);
    return refuse(result.error);
  };
}

function parseAllowed(text: string): string {
  const registry = registryOf(text.trim().replace(/^https:\/\/|\/$/g, ''));
  if (registry) return registry;
  throw new UsageError(`--allow-registry ${quoted(text)}: write HOST or HOST:PORT, such as docker.io or ghcr.io`);
}
