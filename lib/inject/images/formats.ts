// Parses the manifests and configurations of images. Docker's format and the OCI's agree in every field that we read.
import * as v from 'valibot';
import { readJson } from '../json.js';
import { DIGEST } from './reference.js';

export const MANIFEST_TYPES = [
  'application/vnd.oci.image.index.v1+json',
  'application/vnd.oci.image.manifest.v1+json',
  'application/vnd.docker.distribution.manifest.list.v2+json',
  'application/vnd.docker.distribution.manifest.v2+json',
];
const CONFIG_TYPES = [
  'application/vnd.oci.image.config.v1+json',
  'application/vnd.docker.container.image.v1+json',
  // Early versions of Docker wrote this type.
  'application/octet-stream',
];

/** An image's HEALTHCHECK. A field is undefined if the image leaves it to the engine's default. */
interface Healthcheck {
  /** `['CMD', ...words]`, `['CMD-SHELL', line]` or `['NONE']`. */
  test: string[];
  intervalMs: number | undefined;
  startPeriodMs: number | undefined;
  retries: number | undefined;
}

export interface ImageConfig {
  entrypoint: string[];
  cmd: string[];
  /** Spelt as in the image: `SIGQUIT`, `QUIT` or `3`. */
  stopSignal: string | undefined;
  healthcheck: Healthcheck | undefined;
  /** The Dockerfile's SHELL, which runs a `CMD-SHELL` healthcheck. */
  shell: string[] | undefined;
}

const text = v.nullish(v.string(), '');
const digest = v.pipe(v.string(), v.regex(DIGEST));
const platformFields = { os: text, architecture: text, variant: text };
const PlatformJson = v.object(platformFields);

/** A field that the image does not state is an empty string. */
export type ImagePlatform = v.InferOutput<typeof PlatformJson>;

interface IndexEntry {
  digest: string;
  platform: ImagePlatform;
}

/** An index has `entries`, and an image's manifest has `configDigest`. Any other artifact has neither. */
export interface Manifest {
  digest: string;
  entries?: IndexEntry[];
  configDigest?: string;
}

/** The image for one platform. */
export interface Build {
  platform: ImagePlatform;
  config: ImageConfig;
}

const EntryJson = v.object({
  digest,
  mediaType: text,
  artifactType: text,
  platform: v.nullish(PlatformJson, {}),
  annotations: v.nullish(v.object({ 'vnd.docker.reference.type': text }), {}),
});
const ManifestJson = v.object({
  schemaVersion: v.number(),
  manifests: v.nullish(v.array(EntryJson)),
  config: v.nullish(v.object({ digest, mediaType: text })),
});

const words = v.nullish(v.array(v.string()), []);
const count = v.pipe(
  v.nullish(v.number(), 0),
  v.transform((number) => number || undefined),
);
const HealthcheckJson = v.object({ Test: words, Interval: count, StartPeriod: count, Retries: count });
const ConfigJson = v.nullish(
  v.object({
    Entrypoint: words,
    Cmd: words,
    StopSignal: text,
    Healthcheck: v.nullish(HealthcheckJson, {}),
    // Kubernetes ignores SHELL, so a malformed value must not keep an image from being used there.
    Shell: v.fallback(words, []),
  }),
  {},
);
const BuildJson = v.object({ ...platformFields, config: ConfigJson });

export function parseManifest(content: { digest: string; bytes: Uint8Array }): Manifest {
  const { schemaVersion, manifests, config } = readJson('its manifest', ManifestJson, content.bytes);
  if (schemaVersion !== 2) throw new Error(`its manifest has the old schema ${schemaVersion}: push it again`);
  const entries = manifests?.filter(isRunnable).map(({ digest, platform }) => ({ digest, platform }));
  const isImage = config && (config.mediaType === '' || CONFIG_TYPES.includes(config.mediaType));
  return { digest: content.digest, entries, configDigest: isImage ? config.digest : undefined };
}

/** An index also lists attestations and signatures. */
function isRunnable({ mediaType, artifactType, platform, annotations }: v.InferOutput<typeof EntryJson>): boolean {
  return (
    (mediaType === '' || MANIFEST_TYPES.includes(mediaType)) &&
    (artifactType === '' || CONFIG_TYPES.includes(artifactType)) &&
    platform.os !== 'unknown' &&
    annotations['vnd.docker.reference.type'] !== 'attestation-manifest'
  );
}

export function parseBuild(bytes: Uint8Array): Build {
  const { config, ...platform } = readJson('its configuration', BuildJson, bytes);
  return { platform, config: configOf(config) };
}

/** Parses the `Config` that `docker image inspect` prints. */
export function parseConfig(bytes: Uint8Array): ImageConfig {
  return configOf(readJson('its configuration', ConfigJson, bytes));
}

function configOf({ Entrypoint, Cmd, StopSignal, Healthcheck, Shell }: v.InferOutput<typeof ConfigJson>): ImageConfig {
  return {
    // `ENTRYPOINT [""]` clears the base image's entry point, for Docker and containerd alike.
    entrypoint: Entrypoint.length === 1 && Entrypoint[0] === '' ? [] : Entrypoint,
    cmd: Cmd,
    stopSignal: StopSignal || undefined,
    healthcheck: Healthcheck.Test.length > 0 ? healthcheckOf(Healthcheck) : undefined,
    shell: Shell.length > 0 ? Shell : undefined,
  };
}

function healthcheckOf(json: v.InferOutput<typeof HealthcheckJson>): Healthcheck {
  const ms = (nanoseconds: number | undefined): number | undefined => nanoseconds && nanoseconds / 1e6;
  return {
    test: json.Test,
    intervalMs: ms(json.Interval),
    startPeriodMs: ms(json.StartPeriod),
    retries: json.Retries,
  };
}
