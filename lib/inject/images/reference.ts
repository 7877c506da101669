// Parses the names of images and mirrors, and lists the servers that may hold an image.
import { isIPv4 } from 'node:net';
import { UsageError } from '../../log/errors.js';
import { quoted } from '../../log/text.js';

/** epitaph runs on these, under the names that images and nodes give them. */
export const ARCHITECTURES = ['amd64', 'arm64'];

export const DOCKER_HUB = 'docker.io';
const HUB_ALIASES = ['index.docker.io', 'registry-1.docker.io'];

export const DIGEST = /^(sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128})$/;
const HOST = /^([a-z0-9]([a-z0-9.-]*[a-z0-9])?|\[[0-9a-f:]+\])(:\d{1,5})?$/i;
const PATH_PART = /^[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*$/;
const TAG = /^\w[\w.-]{0,127}$/;
const LONGEST_NAME = 255;

export interface Reference {
  /** HOST or HOST:PORT. */
  registry: string;
  repository: string;
  tag: string;
  digest: string | undefined;
}

/**
 * Parses `[REGISTRY/]NAME[:TAG][@DIGEST]` with the defaults of Docker and containerd, so `nginx` is
 * `docker.io/library/nginx:latest`.
 */
export function parseReference(text: string): Reference {
  const refuse = (fix: string): never => {
    throw new UsageError(`${quoted(text)} is not the name of an image: ${fix}`);
  };
  if (text.includes('://')) refuse('leave out the scheme');
  if (/\$[{(]?\w|\{\{/.test(text)) refuse('fill in the variable first');
  if (/\s/.test(text)) refuse('remove the white space');

  const [tagged = '', digest, ...more] = text.split('@');
  if (more.length > 0 || (digest !== undefined && !DIGEST.test(digest))) {
    refuse('a digest is sha256: and 64 hexadecimal digits');
  }
  const colon = tagged.lastIndexOf(':');
  const [name, tag] =
    colon > tagged.lastIndexOf('/') ? [tagged.slice(0, colon), tagged.slice(colon + 1)] : [tagged, 'latest'];
  if (!TAG.test(tag)) refuse('a tag has 1 to 128 letters, digits, dots, dashes and underscores');
  if (name.length > LONGEST_NAME) refuse(`keep it within ${LONGEST_NAME} characters`);

  const parts = name.split('/');
  const hasHost = parts.length > 1 && /[.:A-Z]|^localhost$/.test(parts[0] ?? '');
  const registry = hasHost
    ? (registryOf(parts.shift() ?? '') ?? refuse('its registry is not HOST[:PORT]'))
    : DOCKER_HUB;
  if (!parts.every((part) => PATH_PART.test(part))) refuse('write [REGISTRY/]NAME[:TAG], with NAME in lower case');
  if (registry === DOCKER_HUB && parts.length === 1) parts.unshift('library');
  return { registry, repository: parts.join('/'), tag, digest };
}

/** Returns the canonical name of a registry, or undefined if the text is not HOST[:PORT]. */
export function registryOf(host: string): string | undefined {
  if (!HOST.test(host) || !URL.canParse(`https://${host}`)) return undefined;
  const name = host.toLowerCase();
  return HUB_ALIASES.includes(name) ? DOCKER_HUB : name;
}

export function isLoopback({ hostname }: URL): boolean {
  return hostname === 'localhost' || hostname === '[::1]' || (isIPv4(hostname) && hostname.startsWith('127.'));
}

/** A server that may hold a repository: the image's own registry, or a mirror of that registry. */
export interface Endpoint {
  url: URL;
  /** The name under which the Docker config keeps the server's login. */
  registry: string;
  repository: string;
  /** The server is on this machine and the user gave no scheme, so it may turn out to speak plain HTTP. */
  mayBePlain: boolean;
  /** For a mirror, the registry that it mirrors. */
  mirrorOf?: string;
}

/** A mirror's `repository` is a prefix for the name of every repository, such as a project in Harbor. */
export type Mirror = Endpoint & { mirrorOf: string };

/** Parses `REGISTRY=URL`, or a bare `URL`, which names a mirror of Docker Hub as it does for dockerd. */
export function parseMirror(text: string): Mirror {
  const refuse = (fix: string): never => {
    // `quoted` hides a password only in a URL that has a scheme.
    throw new UsageError(`--registry-mirror ${quoted(text.replace(/[^/]*@/, '***@'))}: ${fix}`);
  };
  const usage = 'write https://HOST for a mirror of Docker Hub, or REGISTRY=https://HOST';
  const [, of = DOCKER_HUB, address = ''] = /^(?:([^=/]*)=)?(.*)$/s.exec(text.trim()) ?? [];
  const hasScheme = address.includes('://');
  const full = hasScheme ? address : `https://${address}`;
  const url = URL.canParse(full) ? new URL(full) : refuse(usage);
  if (url.username || url.password) refuse('leave the credentials out, and run docker login for the mirror');
  if (!/^https?:$/.test(url.protocol) || url.search || url.hash) refuse(usage);
  if (url.protocol === 'http:' && !isLoopback(url)) refuse('plain HTTP is for this machine only: use https://');
  return {
    url: new URL(url.origin),
    registry: registryOf(url.host) ?? refuse(usage),
    repository: url.pathname.replace(/^\/(v2(\/|$))?|\/+$/g, ''),
    mayBePlain: !hasScheme && isLoopback(url),
    mirrorOf: registryOf(of.trim()) ?? refuse(usage),
  };
}

/** Returns the servers in the order in which to try them: the mirrors, then the registry itself. */
export function endpointsFor({ registry, repository }: Reference, mirrors: readonly Mirror[]): Endpoint[] {
  const url = new URL(`https://${registry === DOCKER_HUB ? 'registry-1.docker.io' : registry}`);
  return [
    ...mirrors
      .filter(({ mirrorOf }) => mirrorOf === registry)
      .map((mirror) => ({ ...mirror, repository: [mirror.repository, repository].filter(Boolean).join('/') })),
    { url, registry, repository, mayBePlain: isLoopback(url) },
  ];
}
