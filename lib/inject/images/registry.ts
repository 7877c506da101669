// Resolves the name of an image to its digest and to the configuration that all of its usable builds share.
import { isDeepStrictEqual } from 'node:util';
import { withDeadline } from '../../io/time.js';
import { errorMessage, UsageError } from '../../log/errors.js';
import { printable, quoted } from '../../log/text.js';
import type { Environment } from '../../values/basic.js';
import { RegistryClient } from './client.js';
import {
  type Build,
  type ImageConfig,
  type ImagePlatform,
  type Manifest,
  parseBuild,
  parseManifest,
} from './formats.js';
import {
  ARCHITECTURES,
  DIGEST,
  type Endpoint,
  endpointsFor,
  type Mirror,
  parseMirror,
  parseReference,
  type Reference,
} from './reference.js';
import { SharedCache } from './shared-cache.js';

const TIMEOUT_MS = 60_000;
const CACHE_BYTES = 32 * 1024 * 1024;
const MAX_MANIFESTS = 64;

interface ResolvedImage {
  /** The reference as the user wrote it, with the digest appended. */
  pinned: string;
  config: ImageConfig;
}

interface LookupOptions {
  signal?: AbortSignal;
  timeoutMs?: number;
  /**
   * The kubelet would ask the registry about the tag for each pod. If `tagTtlMs` is set, we skip our cache and ask too.
   */
  isAlwaysPulled?: boolean;
}

/** Rejects with a `Failure` of one line. */
export type ImageResolver = (reference: string, platform: Platform, options?: LookupOptions) => Promise<ResolvedImage>;

interface ResolverOptions {
  /** The user's environment, which names the Docker config, the proxy and the certificate authorities. */
  env: Environment;
  /** Each is `URL`, for Docker Hub, or `REGISTRY=URL`. */
  mirrors: readonly string[];
  /** Only these registries are contacted, with the token and blob hosts that they name. The default is any registry. */
  allowedRegistries?: readonly string[];
  /**
   * How long a tag is cached. If this is set, failures are not cached. If not, each image is read once, even if that
   * fails.
   */
  tagTtlMs?: number;
  cacheBytes?: number;
}

/** Throws a `UsageError` if a mirror is badly written, or not allowed. */
export function createResolver(options: ResolverOptions): ImageResolver {
  const { env, allowedRegistries, tagTtlMs = 0, cacheBytes = CACHE_BYTES } = options;
  const isForbidden = (registry: string): boolean => allowedRegistries?.includes(registry) === false;
  const mirrors = options.mirrors.map(parseMirror);
  const forbiddenMirror = mirrors.map(({ registry }) => registry).find(isForbidden);
  if (forbiddenMirror)
    throw new UsageError(
      `the mirror ${forbiddenMirror} is not allowed: give --allow-registry ${forbiddenMirror} as well`,
    );
  const reader = new ImageReader(new RegistryClient(env), mirrors, cacheBytes, tagTtlMs);
  // Failures are remembered, or a registry that is down would hold up each of a hundred workloads in turn.
  const failures = new Map<string, string>();

  return async (text, platform, { signal: abort, timeoutMs = TIMEOUT_MS, isAlwaysPulled } = {}) => {
    const reference = parseReference(text);
    const refuse = (cause: string): never => {
      throw new UsageError(printable(`cannot read the image ${text}: ${cause}`));
    };
    if (isForbidden(reference.registry))
      refuse(`the webhook's --allow-registry (its chart's registries.allow) does not list ${reference.registry}`);
    const key = `${text} ${platform.architecture}`;
    const earlierFailure = failures.get(key);
    if (earlierFailure) refuse(earlierFailure);
    if (isAlwaysPulled && tagTtlMs > 0) reader.forgetTag(reference);

    const result = await withDeadline(timeoutMs, abort, async (signal) => {
      refuseUnsupportedArchitecture(platform);
      const { digest, builds } = await reader.read(reference, platform, signal);
      return { pinned: reference.digest ? text : `${text}@${digest}`, config: commonConfig(builds, platform) };
    });
    if (result.ok) return result.value;
    if (tagTtlMs === 0 && !abort?.aborted) failures.set(key, result.error);
    return refuse(result.error);
  };
}

interface Image {
  /** The digest of the index, or of the manifest if the image has no index. */
  digest: string;
  /** The builds that may run on the wanted platform. */
  builds: Build[];
}

/** Walks from a reference to the configuration of each build, and caches what it reads. It never reads a layer. */
class ImageReader {
  readonly #manifests: SharedCache<Manifest>;
  readonly #builds: SharedCache<Build>;

  constructor(
    private readonly client: RegistryClient,
    private readonly mirrors: readonly Mirror[],
    cacheBytes: number,
    /** With 0, a tag is cached for ever. A digest always is, since its content never changes. */
    private readonly tagTtlMs: number,
  ) {
    this.#manifests = new SharedCache(Math.ceil(cacheBytes / 2));
    this.#builds = new SharedCache(Math.ceil(cacheBytes / 2));
  }

  /** Reads the image from the first server that has all of it. */
  async read(reference: Reference, platform: Platform, signal: AbortSignal): Promise<Image> {
    const causes: string[] = [];
    for (const endpoint of endpointsFor(reference, this.mirrors)) {
      try {
        return await this.#readFrom(endpoint, reference, platform, signal);
      } catch (error) {
        causes.push(errorMessage(error));
      }
    }
    throw new Error([...new Set(causes)].join('; then '));
  }

  forgetTag(reference: Reference): void {
    this.#manifests.forget(keyOf(reference, reference.tag));
  }

  async #readFrom(endpoint: Endpoint, reference: Reference, wanted: Platform, signal: AbortSignal): Promise<Image> {
    const manifestOf = (name: string): Promise<Manifest> =>
      this.#manifests.get(keyOf(reference, name), DIGEST.test(name) ? 0 : this.tagTtlMs, signal, async (shared) =>
        parseManifest(await this.client.read(endpoint, 'manifests', name, shared)),
      );
    const buildOf = (digest: string): Promise<Build> =>
      this.#builds.get(keyOf(reference, digest), 0, signal, async (shared) =>
        parseBuild((await this.client.read(endpoint, 'blobs', digest, shared)).bytes),
      );

    let count = 0;
    const buildsOf = async ({ entries = [], configDigest }: Manifest): Promise<Build[]> => {
      if (configDigest) return [await buildOf(configDigest)];
      const suitable = entries.filter(({ platform }) => matchesPlatform(platform, wanted));
      count += suitable.length;
      if (count > MAX_MANIFESTS) throw new Error(`its index lists more than ${MAX_MANIFESTS} manifests`);
      const lists = suitable.map(async ({ digest, platform }) => {
        const builds = await buildsOf(await manifestOf(digest));
        // A runtime trusts the platform in the index. A builder that cross-compiles often leaves its own platform in
        // the configuration.
        if (platform.os !== '') return builds.map(({ config }) => ({ platform, config }));
        return builds.filter((build) => matchesPlatform(build.platform, wanted));
      });
      return (await Promise.all(lists)).flat();
    };

    const manifest = await manifestOf(reference.digest ?? reference.tag);
    const builds = await buildsOf(manifest);
    // The kubelet pulls an image that has no index whatever architecture the pod selects.
    return { digest: manifest.digest, builds: builds.filter(({ platform }) => matchesPlatform(platform, {})) };
  }
}

/** The key does not name the server, so a mirror that failed is not asked again for what the registry then supplied. */
function keyOf({ registry, repository }: Reference, name: string): string {
  return `${registry}/${repository} ${name}`;
}

/** Where a pod may run. The system is always Linux. */
interface Platform {
  /** A value of the label `kubernetes.io/arch`. The default is every architecture that epitaph runs on. */
  architecture?: string;
}

/** Some builders write these names, and runtimes treat them as the canonical ones. */
const ARCHITECTURE_ALIASES = new Map([
  ['x86_64', 'amd64'],
  ['x86-64', 'amd64'],
  ['aarch64', 'arm64'],
]);

const COMPARED_FIELDS: Record<string, (config: ImageConfig) => unknown> = {
  ENTRYPOINT: ({ entrypoint }) => entrypoint,
  CMD: ({ cmd }) => cmd,
  STOPSIGNAL: ({ stopSignal = 'TERM' }) => stopSignal.toUpperCase().replace(/^SIG/, ''),
};

function matchesPlatform(platform: ImagePlatform, { architecture }: Platform): boolean {
  if (platform.os !== '' && platform.os !== 'linux') return false;
  const wanted = architecture ? [canonicalName(architecture)] : ARCHITECTURES;
  return platform.architecture === '' || wanted.includes(canonicalName(platform.architecture));
}

/** A compose service may name any architecture in its `platform`. */
function refuseUnsupportedArchitecture({ architecture }: Platform): void {
  if (!architecture || ARCHITECTURES.includes(canonicalName(architecture))) return;
  throw new Error(
    `epitaph runs on ${ARCHITECTURES.join(' and ')} only, not ${quoted(architecture)}: choose one of them`,
  );
}

/** Returns the configuration that the builds share. They must agree, since any of them may be the one that runs. */
function commonConfig([first, ...others]: readonly Build[], { architecture }: Platform): ImageConfig {
  if (!first) {
    const wanted = (architecture ? [architecture] : ARCHITECTURES).map((name) => `linux/${name}`);
    throw new Error(`it holds no container image for ${wanted.join(' or ')}: name one that does`);
  }
  for (const [name, read] of Object.entries(COMPARED_FIELDS)) {
    const other = others.find(({ config }) => !isDeepStrictEqual(read(config), read(first.config)));
    if (!other) continue;
    const canChoose = canonicalName(first.platform.architecture) !== canonicalName(other.platform.architecture);
    const fix = canChoose ? 'choose one with the nodeSelector kubernetes.io/arch' : 'name one of them by its digest';
    throw new Error(`its ${name} differs between ${describe(first.platform)} and ${describe(other.platform)}: ${fix}`);
  }
  return first.config;
}

function canonicalName(architecture: string): string {
  return ARCHITECTURE_ALIASES.get(architecture) ?? architecture;
}

function describe({ os, architecture, variant }: ImagePlatform): string {
  return quoted([os, architecture, variant].filter(Boolean).join('/')).slice(1, -1);
}
