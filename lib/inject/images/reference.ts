import { isIPv4 } from 'node:net';
import { UsageError } from '../../log/errors.js';
import { quoted } from '../../log/text.js';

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

/** Reads `[REGISTRY/]NAME[:TAG][@DIGEST]` with the defaults of Docker and containerd: `nginx` is `docker.io/library/nginx:latest`. */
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

/** The one name of a registry, or nothing if the text is not HOST[:PORT]. */
export function registryOf(host: string): string | undefined {
  if (!HOST.test(host) || !URL.canParse(`https://${host}`)) return undefined;
  const name = host.toLowerCase();
  return HUB_ALIASES.includes(name) ? DOCKER_HUB : name;
}

export function isLoopback({ hostname }: URL): boolean {
  return hostname === 'localhost' || hostname === '[::1]' || (isIPv4(hostname) && hostname.startsWith('127.'));
}
