import { errorMessage } from '../../log/errors.js';
import type { RegistryClient } from './client.js';
import { type Endpoint, endpointsFor, type Mirror } from './endpoints.js';
import { type Build, type Manifest, parseBuild, parseManifest } from './formats.js';
import { type Platform, suits } from './platforms.js';
import { DIGEST, type Reference } from './reference.js';
import { SharedCache } from './shared-cache.js';

const MAX_MANIFESTS = 64;

export interface Image {
  /** Of what the reference names: the index, if there is one. */
  digest: string;
  /** Those that may run on the platform. */
  builds: Build[];
}

/** Walks from a reference to the configuration of each platform, and asks for no piece twice. Layers are never read. */
export class ImageReader {
  readonly #manifests: SharedCache<Manifest>;
  readonly #builds: SharedCache<Build>;

  constructor(
    private readonly client: RegistryClient,
    private readonly mirrors: readonly Mirror[],
    cacheBytes: number,
    /** 0 is for good. What a digest names never changes. */
    private readonly tagTtlMs: number,
  ) {
    this.#manifests = new SharedCache(Math.ceil(cacheBytes / 2));
    this.#builds = new SharedCache(Math.ceil(cacheBytes / 2));
  }

  /** From the first server that has all of it: the mirrors, and then the registry itself. */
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
      const suitable = entries.filter(({ platform }) => suits(platform, wanted));
      count += suitable.length;
      if (count > MAX_MANIFESTS) throw new Error(`its index lists more than ${MAX_MANIFESTS} manifests`);
      const lists = suitable.map(async ({ digest, platform }) => {
        const builds = await buildsOf(await manifestOf(digest));
        // A runtime goes by the index. Builders that cross-compile often leave their own platform in the configuration.
        if (platform.os !== '') return builds.map(({ config }) => ({ platform, config }));
        return builds.filter((build) => suits(build.platform, wanted));
      });
      return (await Promise.all(lists)).flat();
    };

    const manifest = await manifestOf(reference.digest ?? reference.tag);
    const builds = await buildsOf(manifest);
    // An image with no index is pulled whichever processor the pod chooses.
    return { digest: manifest.digest, builds: builds.filter(({ platform }) => suits(platform, { os: wanted.os })) };
  }
}

/** It leaves the server out, so that a mirror that failed is not asked again for what the registry then gave. */
function keyOf({ registry, repository }: Reference, name: string): string {
  return `${registry}/${repository} ${name}`;
}
